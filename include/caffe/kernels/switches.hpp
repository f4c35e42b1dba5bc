// Choices made in the environment, which reach the command line and pycaffe alike.
#ifndef CAFFE_KERNELS_SWITCHES_HPP_
#define CAFFE_KERNELS_SWITCHES_HPP_

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace caffe::dcn {

inline bool SwitchIsOn(const std::string& name, bool by_default) {
  const char* setting = std::getenv(name.c_str());
  if (!setting || !*setting) return by_default;
  const std::string value = setting;
  if (value != "on" && value != "off") {
    throw std::invalid_argument(name + " must be on or off, got '" + value + "'");
  }
  return value == "on";
}

inline bool EngineIsOn() { return SwitchIsOn("CAFFE_DCN_ENGINE", true); }

// Tensor cores may then round the factors of float convolutions to 10 bits of mantissa.
inline bool Tf32IsOn() { return SwitchIsOn("CAFFE_DCN_TF32", false); }

}  // namespace caffe::dcn

#endif  // CAFFE_KERNELS_SWITCHES_HPP_
