//go:build cgo

#define WIDE
#define FIND taplake_find_matches_wide
#include "search.h"
