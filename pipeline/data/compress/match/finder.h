#include <stdint.h>

enum {
	WINDOW_BITS = 23,
	// A block is below zstd's limit by enough that even one with no repeats stays within it.
	BLOCK_BYTES = 127 << 10,
	// LEAST_MATCH is the size from which naming some bytes is shorter than repeating them.
	LEAST_MATCH = 6,
	// STRIDE is how many bytes are compared or copied at once.
	STRIDE = 64,
	// The room that one block may need.
	BLOCK_SEQUENCES = BLOCK_BYTES / LEAST_MATCH + 2,
	BLOCK_LITERALS = BLOCK_BYTES + STRIDE,

	LONG_BITS = 16,
	SHORT_BITS = 14,
};

typedef struct {
	uint32_t offset, literals, match, unused;
} sequence;

// search is the state of one text's search, which starts as zeros.
typedef struct {
	// The bytes of the text that are done, and the sequences and literal bytes that they gave.
	uint32_t done, sequences, literals;
	// The tables have the latest place of each hash, of eight bytes and of sixteen. Above the place is more
	// of the hash, which spares most reads of text that would not match.
	uint32_t near[1 << SHORT_BITS], far[1 << LONG_BITS];
} search;

// taplake_find_matches goes on with a search until the text is done, or the next block might not have room.
void taplake_find_matches(search *s, int quotes, const uint8_t *text, uint32_t size,
	sequence *sequences, uint32_t sequenceRoom, uint8_t *literals, uint32_t literalRoom);

// taplake_find_matches_wide gives the same result sooner, but needs AVX2 and BMI2.
void taplake_find_matches_wide(search *s, int quotes, const uint8_t *text, uint32_t size,
	sequence *sequences, uint32_t sequenceRoom, uint8_t *literals, uint32_t literalRoom);
