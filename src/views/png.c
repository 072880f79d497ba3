#include "views/png.h"

#include <zlib.h>

#include "base/bytes.h"

#define SIGNATURE "\x89PNG\r\n\x1a\n"
#define COMMENT_KEY "Comment"

enum {
    CHUNK_FRAME = 12, /* length, type and CRC */
    HEADER_BYTES = 13,
    PALETTE_BYTES = 256 * 3,
    TEXT_BYTES = sizeof COMMENT_KEY + PNG_COMMENT_BYTES,
    ZLIB_FRAME = 6,   /* header and Adler-32 */
    BLOCK_HEADER = 5, /* of a stored deflate block, which here holds one row and its filter byte */
};

size_t png_size(size_t width, size_t height)
{
    return sizeof SIGNATURE - 1 + 5 * (size_t)CHUNK_FRAME + HEADER_BYTES + PALETTE_BYTES + TEXT_BYTES +
           ZLIB_FRAME + height * (BLOCK_HEADER + 1 + width);
}

static uint8_t *put_big_endian(uint8_t *out, uint32_t value)
{
    put_u32(out, __builtin_bswap32(value));
    return out + sizeof value;
}

static uint8_t *write_header(const struct picture *picture, uint8_t *out)
{
    /* Eight bits, a palette, deflate, the standard filters, no interlacing. */
    static const uint8_t format[] = {8, 3, 0, 0, 0};
    return mempcpy(put_big_endian(put_big_endian(out, picture->width), picture->height), format,
                   sizeof format);
}

static uint8_t *write_palette(const struct picture *picture, uint8_t *out)
{
    return mempcpy(out, picture->palette, PALETTE_BYTES);
}

static uint8_t *write_comment(const struct picture *picture, uint8_t *out)
{
    memset(out, ' ', TEXT_BYTES);
    memcpy(mempcpy(out, COMMENT_KEY, sizeof COMMENT_KEY), picture->comment, strlen(picture->comment));
    return out + TEXT_BYTES;
}

static uint8_t *write_pixels(const struct picture *picture, uint8_t *out)
{
    static const uint8_t zlib_header[] = {0x78, 0x01};
    const uint16_t length = 1 + picture->width;
    uLong checksum = adler32(0, NULL, 0);
    out = mempcpy(out, zlib_header, sizeof zlib_header);
    for (size_t y = 0; y < picture->height; y++, out += BLOCK_HEADER + length) {
        out[0] = y + 1 == picture->height;
        put_u16(out + 1, length);
        put_u16(out + 3, ~length);
        out[BLOCK_HEADER] = 0;
        memcpy(out + BLOCK_HEADER + 1, picture->pixels + y * picture->width, picture->width);
        checksum = adler32(checksum, out + BLOCK_HEADER, length);
    }
    return put_big_endian(out, checksum);
}

void png_write(const struct picture *picture, uint8_t *out)
{
    static const struct {
        const char *type;
        uint8_t *(*write)(const struct picture *, uint8_t *);
    } chunks[] = {
        {"IHDR", write_header}, {"PLTE", write_palette}, {"tEXt", write_comment},
        {"IDAT", write_pixels}, {"IEND", NULL},
    };
    out = mempcpy(out, SIGNATURE, sizeof SIGNATURE - 1);
    for (size_t i = 0; i < COUNT_OF(chunks); i++) {
        uint8_t *type = out + 4, *data = mempcpy(type, chunks[i].type, 4);
        uint8_t *end = chunks[i].write ? chunks[i].write(picture, data) : data;
        put_big_endian(out, end - data);
        out = put_big_endian(end, crc32(0, type, end - type));
    }
}
