/* The processor instructions that Cython has no words for. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GNUC__)
#include <nmmintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2")))
#define CRC_WORD _mm_crc32_u64
#define CRC_BYTE _mm_crc32_u8
#define has_crc_instruction() __builtin_cpu_supports("sse4.2")
#else
#define CRC_TARGET
#define CRC_WORD(crc, word) 0
#define CRC_BYTE(crc, byte) 0
#define has_crc_instruction() 0
#endif

/* CRC-32C, for buffers so short that a call into the crc32c package would cost more than it. */
CRC_TARGET static uint32_t instruction_crc(const uint8_t *data, size_t size) {
    uint64_t crc = 0xFFFFFFFF, word;
    for (; size >= 8; data += 8, size -= 8) {
        memcpy(&word, data, 8);
        crc = CRC_WORD(crc, word);
    }
    for (; size; data++, size--) crc = CRC_BYTE((uint32_t)crc, *data);
    return ~(uint32_t)crc;
}

/* The word is never 0. */
static inline int trailing_zeros(uint64_t word) {
#if defined(__GNUC__)
    return __builtin_ctzll(word);
#else
    int count = 0;
    for (; !(word & 1); word >>= 1) count++;
    return count;
#endif
}
