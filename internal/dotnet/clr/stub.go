package clr

import (
	"encoding/hex"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
)

// The kinds of stub.
const (
	precode      = "precode"
	dispatchStub = "virtual dispatch stub"
	resolveStub  = "virtual resolve stub"
	lookupStub   = "virtual lookup stub"
	vtableStub   = "vtable call stub"
	countingStub = "call-counting stub"
)

// lastStubKind is the highest number that stands in place of a code header's address.
const lastStubKind = 15

var stubKinds = [lastStubKind + 1]string{
	1: "jump stub", 2: precode, 3: "ReadyToRun helper stub", 4: precode, 5: precode,
	6: dispatchStub, 7: resolveStub, 8: lookupStub, 9: vtableStub, 10: countingStub,
}

// A stubShape is how a kind of stub begins, in hex with dots for the bytes that vary, and how long its code is.
// The runtime has no range for these: call-counting stubs, and before .NET 8 the others.
type stubShape struct {
	arch    backtrace.Arch
	kind    string
	opening string
	size    int64
}

var stubShapes = []stubShape{
	{backtrace.X64, countingStub, "488b05....000066ff087406ff25", 24},
	{backtrace.X64, countingStub, "48b8................66ff08", 40},
	{backtrace.X64, precode, "ff25....00004c8b15....0000ff25", 19},
	{backtrace.X64, precode, "4c8b15....0000ff25", 13},
	{backtrace.X64, lookupStub, "9048b8................5048b8", 24},
	{backtrace.X64, dispatchStub, "48b8................4839079048b8", 32},
	{backtrace.X64, resolveStub, "5249ba................488b07488bd048c1e80c", 100},
	{backtrace.X64, resolveStub, "488b075249ba................488bd048c1e80c", 100},
	{backtrace.X64, vtableStub, "488b07488b40..ff60", 10},
	{backtrace.X64, vtableStub, "488b07488b80....0000ff60", 13},
	{backtrace.ARM, countingStub, "01b4dff8....bcf80000401eacf80000", 28},
	{backtrace.ARM, dispatchStub, "d0f800c020b4044d654520bc01d1", 22},
	{backtrace.ARM, resolveStub, "d0f800c060b40ceb1c36", 96},
	{backtrace.ARM, vtableStub, "d0f800c0dcf8....dcf8....6047", 14},
	{backtrace.ARM64, countingStub, "......582a0140794a0500712a010079", 36},
}

// stubByShape tells the kind of the stub that holds a by its instructions, or returns "".
func (r *Runtime) stubByShape(a backtrace.Address) string {
	const before, after = 100, 24
	if region, _ := backtrace.Find(r.host.Regions, a); !region.Execute || r.image.extent.Contains(a) {
		return ""
	}
	var window [before + after]byte
	start := a - before
	if r.memory.Read(start, window[:1]) == 0 {
		start = a &^ (elffile.SmallestPage - 1)
	}
	if a-start > before {
		return ""
	}
	code := hex.EncodeToString(window[:r.memory.Read(start, window[:])])
	for at := min(int(a-start), len(code)/2); at >= 0; at-- {
		for _, shape := range stubShapes {
			if shape.arch == r.arch && int64(a-start)-int64(at) < shape.size && shape.opens(code[2*at:]) {
				return shape.kind
			}
		}
	}
	return ""
}

// opens reports whether code, in hex, starts as a shape does.
func (s stubShape) opens(code string) bool {
	for i := range len(s.opening) {
		if i == len(code) || s.opening[i] != '.' && s.opening[i] != code[i] {
			return false
		}
	}
	return true
}
