#pragma once

#include <numbers>

namespace camwarp {

inline constexpr double kPi = std::numbers::pi;

}  // namespace camwarp

// Trigonometry that gives the same bits on every machine, which the C library's does not.
namespace camwarp::trig {

double sin(double angle_rad);
double cos(double angle_rad);
double tan(double angle_rad);
double acos(double cosine);
double atan2(double y, double x);

}  // namespace camwarp::trig
