#include "transport/authentication.hpp"

#include <array>
#include <cstdint>
#include <iterator>
#include <string_view>
#include <vector>
#include <zmq_addon.hpp>

#include "ops/failure.hpp"

namespace tensact::detail {
namespace {

constexpr std::size_t key_bytes = 32;
constexpr std::size_t z85_key_bytes = 40;
using KeyText = std::array<char, z85_key_bytes + 1>;

// The parts of a ZAP request that matter here.
constexpr std::size_t request_id_part = 1;
constexpr std::size_t client_key_part = 6;

}  // namespace

Key new_key() {
  KeyText public_key{};
  KeyText secret_key{};
  if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0) fail<Error>("this ZeroMQ was built without CURVE");
  return {public_key.data(), secret_key.data()};
}

bool is_valid(const Key& key) {
  KeyText derived{};
  return key.secret_key.size() == z85_key_bytes && key.secret_key.find('\0') == std::string::npos &&
         zmq_curve_public(derived.data(), key.secret_key.c_str()) == 0 && key.public_key == derived.data();
}

void present_key(zmq::socket_t& dialer, const Key& key) {
  dialer.set(zmq::sockopt::curve_serverkey, key.public_key);
  dialer.set(zmq::sockopt::curve_publickey, key.public_key);
  dialer.set(zmq::sockopt::curve_secretkey, key.secret_key);
}

Gatekeeper::Gatekeeper(zmq::context_t& context, zmq::socket_t& listener, const Key& key)
    : requests_(context, zmq::socket_type::rep), admitted_key_(key_bytes, '\0') {
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(admitted_key_.data()), key.public_key.c_str());
  requests_.bind("inproc://zeromq.zap.01");
  listener.set(zmq::sockopt::zap_domain, "tensact");
  listener.set(zmq::sockopt::curve_server, true);
  listener.set(zmq::sockopt::curve_secretkey, key.secret_key);
}

void Gatekeeper::answer() {
  std::vector<zmq::message_t> request;
  while (zmq::recv_multipart(requests_, std::back_inserter(request), zmq::recv_flags::dontwait)) {
    const bool admitted = request.size() > client_key_part && request[client_key_part].to_string() == admitted_key_;
    const std::string_view status = admitted ? "200" : "400";
    const std::array<zmq::const_buffer, 6> reply{
        zmq::str_buffer("1.0"), zmq::buffer(request[request_id_part].to_string_view()), zmq::buffer(status)};
    zmq::send_multipart(requests_, reply, zmq::send_flags::dontwait);
    request.clear();
  }
}

}  // namespace tensact::detail
