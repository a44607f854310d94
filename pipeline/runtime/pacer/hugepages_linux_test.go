package pacer

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"unsafe"
)

// flagsAt gives the kernel's flags for the mapping that has an address.
func flagsAt(t *testing.T, address uintptr) string {
	t.Helper()
	mappings, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	inside := false
	for line := range strings.Lines(string(mappings)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x ", &start, &end); err == nil {
			inside = start <= address && address < end
		} else if inside && strings.HasPrefix(line, "VmFlags:") {
			return line
		}
	}
	t.Fatalf("nothing is mapped at %x", address)
	return ""
}

func TestLaterBuffersMayHaveHugePages(t *testing.T) {
	if !hugePagesWanted() {
		t.Skip("this system needs no request for huge pages, or takes none")
	}
	askForHugePages()
	buffer := make([]byte, 8*pieceBytes)
	if flags := flagsAt(t, uintptr(unsafe.Pointer(&buffer[len(buffer)/2]))); !strings.Contains(flags, " hg") {
		t.Errorf("the buffer has %s", flags)
	}
	runtime.KeepAlive(buffer)

	t.Setenv("GODEBUG", "disablethp=1")
	if hugePagesWanted() {
		t.Error("Go's setting against huge pages is not honoured")
	}
}
