#pragma once

// Between the plain structs and the schema, for code that writes or reads Cap'n Proto itself, such as logs.
//
// decode() copies into storage that it reuses, and checks what it reads: it throws InputError or, as Cap'n Proto
// does, kj::Exception. The fields "set by the bus" are in wire::Message, not in wire::Tensor.

#include "common/frame_layout.h"
#include "msgs/bus.capnp.h"
#include "msgs/messages.h"

namespace camwarp {

// Only the producer's own fields: the id, the times, `incomplete` and `replayed`.
void encode(const FrameInfo& info, wire::Frame::Builder out);
void encode(const FrameLayout& layout, wire::FrameLayout::Builder out);
void encode(const Calibration& calibration, wire::Calibration::Builder out);
void encode(const TensorInfo& info, wire::Tensor::Builder out);
void encode(const Status& status, wire::Status::Builder out);
void encode(const RunningRig& rig, wire::Rig::Builder out);

void decode(wire::Frame::Reader in, FrameInfo& info);
// The layout is within the limits; check() it against its buffer.
void decode(wire::FrameLayout::Reader in, FrameLayout& layout);
void decode(wire::Calibration::Reader in, Calibration& calibration);
void decode(wire::Tensor::Reader in, TensorInfo& info);
void decode(wire::Status::Reader in, Status& status);
void decode(wire::Rig::Reader in, RunningRig& rig);

}  // namespace camwarp
