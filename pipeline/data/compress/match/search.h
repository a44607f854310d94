// The search is compiled twice: for any processor, and with WIDE set for those with AVX2. FIND names the result.
//
// The processor can guess neither where an anchor is, nor whether it repeats, nor how far. So a chunk of text
// goes through three loops that hardly branch: one lists its anchors, one looks them all up, and one measures
// the matches, by when their earlier text has come into the cache.
//
// No loop tests for the ends of the text. Anchors lie at least STRIDE bytes after its start and before the end
// of their block, and the tables hold nothing but anchors, so STRIDE bytes may be read on either side of any.

#include <string.h>

#include "finder.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

#if defined(WIDE) && defined(__x86_64__)
#define TARGET __attribute__((target("avx2,bmi,bmi2,popcnt,lzcnt")))
#define LANE 32
#else
#define TARGET
#define LANE 16
#endif

#define INLINE static inline __attribute__((always_inline)) TARGET

enum {
	CHUNK_BYTES = 32 * STRIDE,
	PLACE_MASK = (1 << WINDOW_BITS) - 1,
	// OVERSHOOT is how far a match may run into the next value by chance. Its quote is still tried.
	OVERSHOOT = 3,
};

typedef uint8_t bytes __attribute__((vector_size(LANE)));
typedef int32_t ints __attribute__((vector_size(LANE)));

INLINE bytes lane(const void *at) {
	bytes v;
	memcpy(&v, at, sizeof v);
	return v;
}

INLINE uint64_t word(const void *at) {
	uint64_t w;
	memcpy(&w, at, sizeof w);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
	w = __builtin_bswap64(w);
#endif
	return w;
}

// bits has a bit for each byte of a comparison's result, the first lowest.
INLINE uint32_t bits(bytes v) {
#if LANE == 32
	return _mm256_movemask_epi8((__m256i)v);
#elif defined(__SSE2__)
	return _mm_movemask_epi8((__m128i)v);
#else
	const uint64_t tops = 0x8080808080808080, gather = 0x0002040810204081;
	return (word(&v) & tops) * gather >> 56 | (word((uint8_t *)&v + 8) & tops) * gather >> 56 << 8;
#endif
}

// differing has a bit for each of 32 bytes that differ.
INLINE uint32_t differing(const uint8_t *a, const uint8_t *b) {
	uint32_t same = 0;
#pragma GCC unroll 2
	for (int i = 0; i < 32; i += LANE) {
		same |= bits((bytes)(lane(a + i) == lane(b + i))) << i;
	}
	return ~same;
}

// leading is how many of eight ascending places are before the least.
INLINE uint32_t leading(const uint32_t *places, int32_t least) {
	uint64_t before = 0;
#pragma GCC unroll 2
	for (int i = 0; i < 32; i += LANE) {
		before |= (uint64_t)bits((bytes)((ints)lane(places + i / 4) < least)) << i;
	}
	return __builtin_ctzll(~before) / 4;
}

// anchorBits has a bit for each anchor among STRIDE bytes. It reads three more.
INLINE uint64_t anchorBits(const uint8_t *at, int quotes) {
	uint64_t found = 0;
#pragma GCC unroll 4
	for (int i = 0; i < STRIDE; i += LANE) {
		bytes first = lane(at + i), next = lane(at + i + 1), is;
		if (quotes) {
			is = (bytes)((first == '"') & ~((next == ':') | (next == ',') | ((next | 0x20) == '}')));
		} else {
			is = (bytes)((first <= ' ') & ~((next <= ' ') | (lane(at + i + 2) <= ' ') | (lane(at + i + 3) <= ' ')));
		}
		found |= (uint64_t)bits(is) << i;
	}
	return found;
}

// chunk is some anchors, in order, with room for the loops to write past the last.
typedef struct {
	uint32_t count, at[CHUNK_BYTES + 16], from[CHUNK_BYTES];
} chunk;

INLINE void listAnchors(chunk *c, const uint8_t *text, uint32_t start, uint32_t end, int quotes) {
	uint32_t count = 0;
	for (; start < end; start += STRIDE) {
		uint64_t found = anchorBits(text + start, quotes);
		uint32_t *next = c->at + count;
		count += __builtin_popcountll(found);
		do {
#pragma GCC unroll 8
			for (int i = 0; i < 8; i++, found &= found - 1) {
				*next++ = start + __builtin_ctzll(found | 1ull << 63);
			}
		} while (found);
	}
	c->count = count;
}

// swap notes a place under a hash. It returns the place that was there, or one beyond any text.
INLINE uint32_t swap(uint32_t *table, int tableBits, uint64_t hash, uint32_t at) {
	uint32_t *slot = &table[hash >> (64 - tableBits)], tag = (uint32_t)(hash >> 16) & ~PLACE_MASK, before = *slot ^ tag;
	*slot = tag | at;
	return before;
}

INLINE uint64_t hashOfEight(const uint8_t *at) { return word(at) * 0x9e3779b185ebca87; }

// lookUp keeps the anchors whose bytes may have stood before, and says where.
INLINE void lookUp(chunk *c, search *s, const uint8_t *text, int quotes) {
	uint64_t farHashes[CHUNK_BYTES];
	for (uint32_t i = 0; quotes && i < c->count; i++) { // the far table outgrows the nearer caches
		farHashes[i] = hashOfEight(text + c->at[i]) + word(text + c->at[i] + 8) * 0xc2b2ae3d27d4eb4f;
		__builtin_prefetch(&s->far[farHashes[i] >> (64 - LONG_BITS)]);
	}
	uint32_t kept = 0;
	for (uint32_t i = 0, count = c->count; i < count; i++) {
		uint32_t at = c->at[i], from = swap(s->near, SHORT_BITS, hashOfEight(text + at), at);
		if (quotes) {
			uint32_t far = swap(s->far, LONG_BITS, farHashes[i], at), found = -(far <= PLACE_MASK);
			from ^= (from ^ far) & found;
			__builtin_prefetch(text + (far & found));
			__builtin_prefetch(text + (far & found) + STRIDE - 1);
		}
		c->at[kept] = at, c->from[kept] = from;
		kept += from - 1 < PLACE_MASK; // a free slot has the place 0
	}
	c->count = kept;
}

// block is the result for the text before end, as far as done.
typedef struct {
	const uint8_t *text;
	uint32_t done, end;
	sequence *sequences;
	uint8_t *literals;
} block;

// add takes the match from start to end, around the anchor at, unless too little of it is left to take.
INLINE void add(block *b, uint32_t at, uint32_t offset, uint32_t start, uint32_t end) {
	start = start > b->done ? start : b->done;
	uint32_t taken = -(start + LEAST_MATCH <= end), literals = (start - b->done) & taken;
	*b->sequences = (sequence){offset, literals, end - start, 0};
	if (literals <= STRIDE) {
		memcpy(b->literals, b->text + (b->done < at ? b->done : at), STRIDE);
	} else {
		memcpy(b->literals, b->text + b->done, literals);
	}
	b->sequences += taken & 1, b->literals += literals, b->done ^= (b->done ^ end) & taken;
}

// addValues skips the anchors within a match, which are most.
INLINE void addValues(block *b, chunk *c) {
	for (int i = 0; i < 8; i++) {
		c->at[c->count + i] = INT32_MAX;
	}
	for (uint32_t i = 0;; i++) {
		uint32_t passed;
		do {
			i += passed = leading(c->at + i, (int32_t)b->done - OVERSHOOT);
		} while (passed == 8);
		if (i >= c->count) {
			return;
		}
		uint32_t at = c->at[i], offset = at - c->from[i], end = at;
		uint64_t differ;
		do {
			const uint8_t *now = b->text + end;
			differ = differing(now, now - offset) | (uint64_t)differing(now + 32, now + 32 - offset) << 32;
			end += differ ? __builtin_ctzll(differ) : STRIDE;
		} while (!differ && end + STRIDE <= b->end);
		add(b, at, offset, at - __builtin_clz(differing(b->text + at - 32, b->text + at - 32 - offset) | 1), end);
	}
}

// addWords tries every anchor, as few are within a match. It soon gives up one that is.
INLINE void addWords(block *b, chunk *c) {
	for (uint32_t i = 0; i < c->count; i++) {
		uint32_t at = c->at[i], offset = at - c->from[i], end = at, differ;
		do {
			differ = differing(b->text + end, b->text + end - offset);
			end += differ ? __builtin_ctz(differ) : 32;
		} while (!differ && end + 32 <= b->end && end >= b->done);
		add(b, at, offset, at - __builtin_clzll((word(b->text + at - 8) ^ word(b->text + at - 8 - offset)) | 1) / 8, end);
	}
}

INLINE block searchBlock(search *s, block b, int quotes) {
	chunk c;
	uint32_t last = b.end > 2 * STRIDE ? b.end - 2 * STRIDE : 0; // no stride of anchors starts from here on
	for (uint32_t start = b.done > STRIDE ? b.done : STRIDE; start < last; start += CHUNK_BYTES) {
		listAnchors(&c, b.text, start, start + CHUNK_BYTES < last ? start + CHUNK_BYTES : last, quotes);
		lookUp(&c, s, b.text, quotes);
		quotes ? addValues(&b, &c) : addWords(&b, &c);
	}
	uint32_t rest = b.end - b.done;
	*b.sequences++ = (sequence){0, rest, 0, 0};
	memcpy(b.literals, b.text + b.done, rest);
	b.literals += rest;
	return b;
}

TARGET void FIND(search *s, int quotes, const uint8_t *text, uint32_t size,
	sequence *sequences, uint32_t sequenceRoom, uint8_t *literals, uint32_t literalRoom) {
	while (s->done < size && s->sequences + BLOCK_SEQUENCES <= sequenceRoom && s->literals + BLOCK_LITERALS <= literalRoom) {
		block b = {text, s->done, size - s->done > BLOCK_BYTES ? s->done + BLOCK_BYTES : size, sequences + s->sequences, literals + s->literals};
		b = quotes ? searchBlock(s, b, 1) : searchBlock(s, b, 0); // so that each is compiled without the other
		s->done = b.end, s->sequences = b.sequences - sequences, s->literals = b.literals - literals;
	}
}
