//go:build cgo

#define FIND taplake_find_matches
#include "search.h"
