// The inner loops of elementwise ops. This file is compiled once per instruction set.
