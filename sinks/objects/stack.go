package objects

import "runtime"

// growStack has the goroutine's stack grow to what a call of the SDK needs, while there is little on it. That call is
// some hundred frames deep and mostly starts on a new goroutine. Copying those frames at each doubling took a tenth of
// the CPU of a process that makes many small commits.
//
//go:noinline
func growStack() {
	var room [64 << 10]byte
	runtime.KeepAlive(&room)
}
