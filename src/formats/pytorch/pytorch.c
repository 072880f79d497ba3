#include "formats/pytorch/pytorch.h"

#include "formats/pytorch/archive.h"
#include "formats/pytorch/distributed.h"
#include "formats/pytorch/legacy.h"
#include "formats/pytorch/tar.h"

static bool probe_pytorch(const uint8_t *head, size_t length)
{
    return probe_archive(head, length) || probe_legacy(head, length) || probe_distributed(head, length) ||
           probe_tar(head, length);
}

static bool scan_pytorch(struct scan *scan, struct error *err)
{
    const uint8_t *head = scan->source->map.data;
    const size_t length = min_u64(scan->source->map.size, PROBE_BYTES);
    if (probe_legacy(head, length))
        return scan_legacy(scan, err);
    if (probe_tar(head, length))
        return scan_tar(scan, err);
    return probe_distributed(head, length) ? scan_distributed(scan, err) : scan_archive(scan, err);
}

const struct format pytorch_format = {"pytorch", PREFER_PYTORCH, NUMBERED_SHARDS, probe_pytorch,
                                      scan_pytorch};
