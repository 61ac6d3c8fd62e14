#!/bin/bash
# Trains a job under Slurm: one chief, one ps and two workers. The arguments are those of `tensact train`:
#
#   sbatch train.sbatch mlp --key job.key --run-dir /shared/runs/a
#
# Tested with Slurm 22.05 on one node. Several nodes, and requeueing after one fails, are untested.
#
#SBATCH --job-name=tensact
#SBATCH --ntasks=4
# After a node fails, the job starts again and resumes from its last checkpoint.
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, it saves and exits with 130.
#SBATCH --signal=TERM@120

# Slurm does not restart single tasks, so each has a loop of its own. Done, bad input and interrupted are final.
keep_running() {
  trap : INT TERM
  local status
  for _ in 1 2 3 4 5; do
    "$@"
    status=$?
    case $status in 0 | 2 | 130 | 143) break ;; esac
  done
  return "$status"
}
export -f keep_running

# Slurm 22.05's srun does not inherit sbatch's --cpus-per-task.
[[ -z ${SLURM_CPUS_PER_TASK-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# A task that exits must not take the others with it: the chief may still be saving.
srun --kill-on-bad-exit=0 --wait=0 bash -c 'keep_running "$@"' task tensact train "$@"
