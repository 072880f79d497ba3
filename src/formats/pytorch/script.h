/* A TorchScript module's pickle holds all its attributes alike. Only its code says which are in state_dict().
 */
#pragma once

#include "formats/pytorch/value.h"
#include "source/zip.h"

/* For each module class, by its full name, an object whose keys are its parameters and buffers.
 * `folder_length` is that of the archive's top folder. */
json_t *read_script_classes(const struct zip *zip, size_t folder_length, struct budget *budget,
                            struct error *err);
