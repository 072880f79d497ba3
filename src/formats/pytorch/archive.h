/* The zip format: FOLDER/data.pkl, and FOLDER/data/KEY for each storage. */
#pragma once

#include "formats/pytorch/contents.h"
#include "source/zip.h"

struct archive {
    struct contents contents;
    struct zip zip;
    const char *folder; /* with its slash, and no NUL */
    size_t folder_length;
    const char *storage_folder;
    bool big_endian;
};

bool probe_archive(const uint8_t *head, size_t length);

/* Reads the archive in a range of `scan->source`. archive_close() is due only after success. */
bool archive_open(struct archive *archive, struct scan *scan, struct source_range range,
                  struct budget *budget, struct error *err);
void archive_close(struct archive *archive);

bool scan_archive(struct scan *scan, struct error *err);
