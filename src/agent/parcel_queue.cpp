#include "agent/parcel_queue.h"

namespace tc {

void ParcelQueue::push(Parcel parcel) {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, stop_, [&] { return bytes_ < limit_bytes_; });
  if (stop_.stop_requested()) throw Stopped();
  bytes_ += parcel.bytes();
  parcels_.push_back(std::move(parcel));
  has_news_.notify_one();
}

std::optional<Parcel> ParcelQueue::pop(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  has_news_.wait_until(lock, stop_, deadline, [&] { return woken_ || !parcels_.empty(); });
  if (stop_.stop_requested()) throw Stopped();
  woken_ = false;
  if (parcels_.empty()) return std::nullopt;
  bytes_ -= parcels_.front().bytes();
  Parcel parcel = std::move(parcels_.front());
  parcels_.pop_front();
  has_room_.notify_one();
  return parcel;
}

bool ParcelQueue::empty() {
  const std::scoped_lock lock(mutex_);
  return parcels_.empty();
}

void ParcelQueue::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  has_news_.notify_one();
}

}  // namespace tc
