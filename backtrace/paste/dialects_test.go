package paste_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

func TestUnity(t *testing.T) {
	const rows = `Obtained 5 stack frames.
#0  0x007f99d5e263c0 in funlockfile
#1  0x007f99d54f2561 in Pot::Fire(int, char const*)
#2  0x007f99d5653390 in (Unknown)
#3  0x00000041c0341f in  (wrapper managed-to-native) Kiln.Native:fire (intptr,int) [{0x7f10} + 0x60]  (0x41c03400 0x41c03500) [0x7f20 - Unity Root Domain]
#4  0x00000041d16b54 in Oven/<Heat>d__3:MoveNext () [{0x7f30} + 0x1a] [/src/Oven.cs :: 31u] (0x41d16b00 0x41d16c00) [0x7f20 - Unity Root Domain]
`
	crash := read(t, "Received signal SIGSEGV (11) - code:1 errno:0 addr:(nil)\n"+rows)
	assert.Equal(t, "* funlockfile Pot::Fire unknown Kiln.Native.fire Oven/<Heat>d__3.MoveNext@31", outline(crash))
	thread := threadsOf(crash)[0]
	assert.Equal(t, &backtrace.Signal{Name: "SIGSEGV", Code: new(1), Address: new(backtrace.Address(0))}, thread.Signal)
	assert.True(t, thread.Pasted.Frames[1].Interrupted)
	assert.Equal(t, backtrace.Managed, thread.Pasted.Frames[3].Kind)
	assert.True(t, crash.Processes[0].Capabilities().FromHandler)

	sent := threadsOf(read(t, "Caught fatal signal - signo:6 code:-6 errno:0 addr:0x3e800001234\n"+rows))[0]
	assert.Equal(t, &backtrace.Signal{Name: "SIGABRT", Code: new(-6)}, sent.Signal)
	assert.False(t, threadsOf(read(t, rows))[0].Crashed)
}

func TestGodotRowsWithAPlace(t *testing.T) {
	crash := read(t, `handle_crash: Program crashed with signal 11 (SIGSEGV) - Segmentation fault
Load address: 400000

[1] 7f66e0c3f010 (libc.so.6+3f010) - /lib/libc.so.6(+0x3f010) [0x7f66e0c3f010]
[2] 7f66e0a412c0 (libglaze.so+412c0) - Pot::Fire(int)
[3] 7f6600a17e52 (<unknown module>+7f6600617e52) - [0x7f6600a17e52]
[4] 51d7a2 (main+11d7a2) - Main::iteration() at /godot/main/main.cpp:4410 (discriminator 2)
`)
	assert.Equal(t, "* /lib/libc.so.6+0x3f010 Pot::Fire unknown Main::iteration@4410", outline(crash))
	assert.Equal(t, backtrace.Address(0x7f66e0a00000), moduleNamed(t, crash.Processes[0], "libglaze.so").Base)
}

func TestFaultingExceptionFrame(t *testing.T) {
	frames := threadsOf(read(t, `00007F0A11FFD100 00007f0a9c2210b4 [FaultingExceptionFrame: 00007f0a11ffd100]
00007F0A11FFD120 00007F0A9C2211B4 libcoreclr.so!sigsegv_handler(int) + 52
00007F0A11FFD1A0 00007F0A22B04C1E Kiln.Oven.Heat()
00007F0A11FFD1C0 00007F0A22B04E1E Kiln.Program.Main()`))[0].Pasted.Frames
	assert.Equal(t, []bool{false, true, false}, []bool{frames[0].Interrupted, frames[1].Interrupted, frames[2].Interrupted})
	assert.Equal(t, []string{"[FaultingExceptionFrame: 00007f0a11ffd100]"}, frames[0].Notes)
}

func TestUndefinedInstructions(t *testing.T) {
	arm64 := read(t, "=> 0x7f6b2104c8:\t.inst\t0xff5e21b7 ; undefined\n").Processes[0]
	assert.Equal(t, backtrace.ARM64, arm64.Arch)
	word, err := memory.Uint(arm64.Memory, 0x7f6b2104c8, 4)
	require.NoError(t, err)
	assert.Equal(t, uint64(0xff5e21b7), word)
	arm := read(t, "=> 0x6d8d53a4:\t\t\t@ <UNDEFINED> instruction: 0xffffffff\n").Processes[0]
	assert.Equal(t, ".inst 0xffffffff", arm.Listings[0][0].Text)
}

func TestSignalsThatAreNoCrash(t *testing.T) {
	for text, want := range map[string]string{
		"Thread 4 \"kiln\" received signal SIGXCPU, CPU time limit exceeded.\n" + shortStack: "SIGXCPU",
		"Thread 4 “kiln” received signal SIGPWR, Power fail/restart.\n" + shortStack:         "SIGPWR",
		strings.NewReplacer("SIGSEGV", "SIGPWR", "´", "`").Replace(lldbStack):                "SIGPWR",
	} {
		crash := read(t, text)
		assert.Equal(t, want, threadsOf(crash)[0].Signal.Name)
		assert.False(t, threadsOf(crash)[0].Crashed)
		assert.Empty(t, crash.Events)
	}
}

func TestRepeatOfAPInvoke(t *testing.T) {
	block := func(times string) string {
		return "Repeat " + times + " times:\n--------------------------------\n   at Kiln.Native.Fire(Int32)\n--------------------------------\n   at Kiln.Oven.Heat()\n"
	}
	assert.Zero(t, threadsOf(read(t, "Fatal error. Internal CLR error.\n"+block("2")))[0].Pasted.Frames[0].Repeats)
	assert.Equal(t, 9, threadsOf(read(t, "Stack overflow.\n"+block("9")))[0].Pasted.Frames[0].Repeats)
}

func TestPlaceholdersAndFilesInMemory(t *testing.T) {
	for row, want := range map[string]backtrace.Frame{
		"#0  0x00007f31aa0412c0 in ?? () from [redacted]/liba.so":                                             {Module: "[redacted]/liba.so"},
		"#0  0x00007f31aa0412c0 in ?? () from <home>/liba.so":                                                 {Module: "<home>/liba.so"},
		"[app]/liba.so(+0x2c) [0x7f66e0a412c0]":                                                               {Module: "[app]/liba.so"},
		"/home/[me]/liba.so(+0x2c) [0x7f66e0a412c0]":                                                          {Module: "/home/[me]/liba.so"},
		"   at Kiln.Oven.Heat() in <redacted>/Oven.cs:line 3":                                                 {File: "<redacted>/Oven.cs"},
		"a[9]: segfault at 0 ip 43a6c1 sp 7ffd90b1e2f8 error 4 in memfd:stub (deleted)[401000+61000]":         {Module: "memfd:stub"},
		"a[9]: segfault at 0 ip 43a6c1 sp 7ffd90b1e2f8 error 4 in memfd:doublemapper (deleted)[401000+61000]": {},
	} {
		got := threadsOf(read(t, row))[0].Pasted.Frames[0]
		assert.Equal(t, want, backtrace.Frame{Module: got.Module, File: got.File}, row)
	}
}

func TestChoppedLastRow(t *testing.T) {
	for row, want := range map[string]string{
		"Pot::Fire(unsigned":            "Pot::Fire",
		"Pot::Fire(void (*)(int), char": "Pot::Fire",
		"Pot::Fire (n=3, cb":            "Pot::Fire",
		"Pot::Fi":                       "unreadable",
		"Shelf<void (int":               "unreadable",
		"(anonymous name":               "unreadable",
	} {
		assert.Equal(t, "glaze_mix unknown "+want, outline(read(t, shortStack+"#2  0x00007f31aa0412d0 in "+row)), row)
	}
}
