#include "workload/image.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>

#include "base/limits.h"
#include "base/units.h"

static const char *media_type(tg_slice bytes) {
    if (tg_slice_starts(bytes, TG_LIT("\x89PNG"))) return "png";
    if (tg_slice_starts(bytes, TG_LIT("\xFF\xD8\xFF"))) return "jpeg";
    if (tg_slice_starts(bytes, TG_LIT("GIF8"))) return "gif";
    bool is_riff = tg_slice_starts(bytes, TG_LIT("RIFF")) && bytes.len > 8;
    return is_riff && tg_slice_starts(tg_slice_after(bytes, 8), TG_LIT("WEBP")) ? "webp" : NULL;
}

static bool read_bytes(const char *path, tg_buf *bytes, tg_error *err) {
    enum { STEP = 64 * 1024 };
    FILE *file = fopen(path, "rbe");
    for (size_t got = STEP; file && got == STEP && (int64_t)bytes->len <= tg_limits.body_bytes; bytes->len += got)
        got = fread(tg_buf_reserve(bytes, STEP), 1, STEP, file);
    bool was_read = (file && !ferror(file)) || tg_fail(err, TG_ERR_USAGE, "name an image file or a URL",
                                                       "cannot read %s: %s", path, strerror(errno));
    if (file) (void)fclose(file);
    return was_read && ((int64_t)bytes->len <= tg_limits.body_bytes ||
                        tg_fail(err, TG_ERR_USAGE, "use a smaller image, or raise --max-body", "%s is larger than %s",
                                path, tg_show_size(tg_limits.body_bytes).text));
}

static void add_base64(tg_slice bytes, tg_buf *out) {
    enum { STEP = 3 * 16 * 1024 };
    while (bytes.len) {
        tg_slice part = tg_slice_first(bytes, STEP);
        unsigned char *room = (unsigned char *)tg_buf_reserve(out, (size_t)2 * STEP);
        out->len += (size_t)EVP_EncodeBlock(room, (const unsigned char *)part.ptr, (int)part.len);
        bytes = tg_slice_after(bytes, part.len);
    }
}

bool tg_is_image_url(tg_slice text) {
    return tg_slice_starts(text, TG_LIT("http://")) || tg_slice_starts(text, TG_LIT("https://")) ||
           tg_slice_starts(text, TG_LIT("data:"));
}

bool tg_image_load(const char *source, tg_buf *url, tg_error *err) {
    tg_slice text = tg_slice_of(source);
    if (tg_is_image_url(text)) {
        tg_buf_add(url, text);
        return true;
    }
    tg_buf bytes = {0};
    bool loaded = read_bytes(source, &bytes, err) &&
                  (media_type(tg_buf_slice(&bytes)) || tg_fail(err, TG_ERR_USAGE, "convert it to one of those",
                                                               "%s is not a PNG, JPEG, GIF or WebP image", source));
    if (loaded) {
        tg_buf_printf(url, "data:image/%s;base64,", media_type(tg_buf_slice(&bytes)));
        add_base64(tg_buf_slice(&bytes), url);
    }
    tg_buf_deinit(&bytes);
    return loaded;
}
