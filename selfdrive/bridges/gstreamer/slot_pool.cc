#include "selfdrive/bridges/gstreamer/slot_pool.h"

#include <gst/video/video.h>

namespace camwarp {
namespace {

struct CamwarpSlotPool {
  GstVideoBufferPool parent;
  std::shared_ptr<Slots>* slots;
};

struct CamwarpSlotPoolClass {
  GstVideoBufferPoolClass parent;
};

G_DEFINE_TYPE(CamwarpSlotPool, camwarp_slot_pool, GST_TYPE_VIDEO_BUFFER_POOL)

GstBufferPoolClass& base() { return *GST_BUFFER_POOL_CLASS(camwarp_slot_pool_parent_class); }
std::shared_ptr<Slots>& slots_of(void* pool) { return *static_cast<CamwarpSlotPool*>(pool)->slots; }

// Lives as long as the GstMemory over the slot.
struct Loan {
  std::shared_ptr<Slots> slots;
  int slot;

  ~Loan() { slots->end_loan(slot); }
};

// Not padding: a ring's frames all have one layout.
const gchar** get_options(GstBufferPool* /*pool*/) {
  static const gchar* options[] = {GST_BUFFER_POOL_OPTION_VIDEO_META, nullptr};
  return options;
}

GstFlowReturn alloc_buffer(GstBufferPool* pool, GstBuffer** buffer, GstBufferPoolAcquireParams* params) {
  if (const GstFlowReturn flow = base().alloc_buffer(pool, buffer, params); flow != GST_FLOW_OK) return flow;
  const std::shared_ptr<Slots>& slots = slots_of(pool);
  const size_t size = gst_buffer_get_size(*buffer);
  if (const std::optional<int> slot = size <= slots->slot_bytes() ? slots->lend() : std::nullopt) {
    GstMemory* memory =
        gst_memory_new_wrapped({}, slots->bytes(*slot).data(), slots->slot_bytes(), 0, size, new Loan{slots, *slot},
                               [](void* loan) { delete static_cast<Loan*>(loan); });
    gst_buffer_replace_all_memory(*buffer, memory);
  }
  return GST_FLOW_OK;
}

// The tag has the base class free a buffer. Otherwise one of ordinary memory would go round, and be copied, for ever.
void release_buffer(GstBufferPool* pool, GstBuffer* buffer) {
  GstMapInfo mapped;
  if (gst_buffer_map(buffer, &mapped, GST_MAP_READ) != FALSE) {
    if (!slots_of(pool)->slot_at(mapped.data)) GST_BUFFER_FLAG_SET(buffer, GST_BUFFER_FLAG_TAG_MEMORY);
    gst_buffer_unmap(buffer, &mapped);
  }
  base().release_buffer(pool, buffer);
}

void finalize(GObject* pool) {
  const std::unique_ptr<std::shared_ptr<Slots>> slots(&slots_of(pool));
  G_OBJECT_CLASS(camwarp_slot_pool_parent_class)->finalize(pool);
}

void camwarp_slot_pool_class_init(CamwarpSlotPoolClass* type) {
  G_OBJECT_CLASS(type)->finalize = finalize;
  GstBufferPoolClass& pool = *GST_BUFFER_POOL_CLASS(type);
  pool.get_options = get_options;
  pool.alloc_buffer = alloc_buffer;
  pool.release_buffer = release_buffer;
}

void camwarp_slot_pool_init(CamwarpSlotPool* pool) { pool->slots = new std::shared_ptr<Slots>(); }

}  // namespace

GstBufferPool* new_slot_pool(std::shared_ptr<Slots> slots) {
  void* pool = gst_object_ref_sink(g_object_new(camwarp_slot_pool_get_type(), nullptr));
  slots_of(pool) = std::move(slots);
  return GST_BUFFER_POOL(pool);
}

}  // namespace camwarp
