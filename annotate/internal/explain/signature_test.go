package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/backtrace"
)

func TestSignature(t *testing.T) {
	fault := raised("SIGSEGV", backtrace.NotMapped, 0xc)
	of := func(d dump) string { return examined(d.evidence(t)).Signature }
	faultIn := func(frames ...callstack.Frame) string { return of(dump{signal: fault, frames: frames}) }
	scale, take := native("libdepot.so", "scale"), method("Depot.Shelf.Take")
	inlined := native("libdepot.so", "weight")
	inlined.Inlined = true

	// The algorithm is documented: this is the start of the SHA-256 of "fault\nscale\nDepot.Shelf.Take".
	want := "v2-9ae87986a4"
	assert.Equal(t, want, faultIn(scale, take))
	assert.Equal(t, want, faultIn(inlined, scale, method("IL_STUB_PInvoke"), take, method("Depot.App.Main")), "inlining and tiers")
	assert.Equal(t, want, faultIn(native("libdepot.so", "scale.cold"), method("Depot.Native.scale"), take), "a precompiled stub")
	assert.Equal(t, want, of(dump{source: backtrace.Createdump, signal: fault, frames: []callstack.Frame{
		native("libc.so.6", "wait4"), native("libcoreclr.so", ""), interrupted(scale, fault), take,
	}}), "createdump")
	assert.NotEqual(t, want, faultIn(scale, method("Depot.Shelf.Put")))
	assert.NotEqual(t, want, of(dump{signal: byAbort, frames: []callstack.Frame{native("libc.so.6", "abort"), scale, take}}))

	stripped, named := underRuntime(take), underRuntime(take)
	named[2].Function, named[3].Function = "PROCAbort", "SomeHelper"
	assert.Equal(t, of(dump{signal: byAbort, frames: stripped}), of(dump{signal: byAbort, frames: named}), "the runtime's symbols")

	atEnd := raised("SIGSEGV", backtrace.NotPermitted, stackAddress-8)
	assert.Equal(t, of(dump{signal: atEnd, frames: recursion(300)}), of(dump{signal: atEnd, frames: recursion(400)[1:]}), "recursion")
	assert.Empty(t, faultIn(callstack.Frame{Place: &callstack.Place{Kind: backtrace.Unknown}}), "nothing to tell it by")
}
