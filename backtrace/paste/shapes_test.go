package paste_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// outline writes the stacks in a line: " || " parts processes and " | " threads, and * marks one that crashed.
func outline(crash *backtrace.Crash) string {
	var processes []string
	for _, process := range crash.Processes {
		var threads []string
		for _, thread := range process.Threads {
			var words []string
			if thread.Crashed {
				words = append(words, "*")
			}
			for e := thread.Pasted.Exception; e != nil; e = e.Inner {
				words = append(words, e.Type+"!")
			}
			for _, frame := range thread.Pasted.Frames {
				words = append(words, outlineFrame(&frame))
			}
			if n := len(thread.Pasted.Garbage); n > 0 {
				words = append(words, fmt.Sprint(n, " garbage"))
			}
			if sp, known := thread.Registers.Get(process.Arch.SP()); known {
				words = append(words, "sp="+sp.String())
			}
			threads = append(threads, strings.Join(words, " "))
		}
		processes = append(processes, strings.Join(threads, " | "))
	}
	return strings.Join(processes, " || ")
}

func outlineFrame(frame *backtrace.Frame) string {
	word := frame.Function
	switch {
	case frame.Unreadable != "":
		return "unreadable"
	case word == "" && frame.ModuleOffset != nil:
		word = frame.Module + "+" + frame.ModuleOffset.String()
	case word == "":
		word = string(frame.Kind)
	}
	if frame.Line != 0 {
		word += fmt.Sprint("@", frame.Line)
	}
	if frame.Inlined {
		word = "[" + word + "]"
	}
	return word
}

// In these texts ´ stands for a backtick.
var shapes = []struct{ name, text, want string }{
	{"gdb names", `#0  0x00007f31aa0412c0 in Pot::Fire(int) [clone .cold] () from /opt/libglaze.so
#1  0x00007f31aa0412d0 in mix.part () from /opt/libglaze.so
#2  0x00007f31aa0412e0 in Pot::Run()::{lambda(int)#1}::operator()(int) const () from /opt/libglaze.so
#3  0x00007f31aa0412f0 in operator() (c=41 ')', s=0x1 "a) at b:1, x=") at pot.cc:7
#4  0x00007f31aa041300 in (anonymous namespace)::spin (
    n=3) at pot.cc:9
#5  0x00007f31aa041310 in _ZN3Pot4FireEi ()
#6  0x00007f31aa04`, "Pot::Fire mix Pot::Run()::{lambda(int)#1}::operator() operator()@7 (anonymous namespace)::spin@9 Pot::Fire unreadable"},
	{"gdb stop without a backtrace", "Thread 4 \"kiln\" received signal SIGSEGV, Segmentation fault.\n0x00007f31aa0412c0 in mix () from /opt/libglaze.so\n", "* mix"},
	{"frames selected after a backtrace", "(gdb) bt\n" + shortStack + "(gdb) up\n#1  0x00007f3130a17e52 in ?? ()\n(gdb) i r\nrsp 0x7ffc10 0x7ffc10\nrip 0x7f3130a17e52 0x7f3130a17e52\n", "glaze_mix unknown"},
	{"registers before and apart from the stack", "rsp            0x7ffc10   0x7ffc10\nrip            0x7f31aa0412c0   0x7f31aa0412c0 <glaze_mix+44>\n\nand here is the stack:\n" + shortStack, "glaze_mix unknown sp=0x7ffc10"},
	{"two runs", shortStack + "\nAfter a rebuild it is:\n\n#0  0x00007f55aa0412c0 in glaze_mix () from /opt/libglaze.so\n#1  0x00007f5530a17e52 in ?? ()\n", "glaze_mix unknown || glaze_mix unknown"},
	{"null call", "#0  0x0000000000000000 in ?? ()\n#1  0x00007f31aa0412c0 in mix () from /a.so\n#2  0x00007f3130a17e52 in ?? ()\n#3  0x0000000000000008 in ?? ()\n", "unknown mix unknown 1 garbage"},
	{"JIT frames that are all code", shortStack + "#2  0x00007f3130a17f00 in ?? ()\n#3  0x00007f31ab000010 in CallDescrWorkerInternal () from /libcoreclr.so\n", "glaze_mix unknown unknown CallDescrWorkerInternal"},
	{"renumbered rows", "#0  a () at a.c:1\nacme/oven#5120 0x00007f31aa0412c0 in b () at a.c:2\nacme/kiln#2  0x00007f31aa0412d0 in c () at a.c:3\n", "a@1 b@2 c@3"},
	{"rows run together", "#0  0x00007f31aa0412c0 in a () from /opt/kiln/liba.so#1  0x00007f31aa0412d0 in b () at b.c:18     #2  0x00007f3130a17e52 in ?? ()", "a b@18 unknown"},
	{"a listing run together", "#0  0x6d8d53a6 in a () at a.c:1 (gdb) disas 0x6d8d539a <+2>: sub sp, #8    0x6d8d539c <+4>: mov r4, r0", "a@1"},
	{"marked up", "´#0  0x00007f31aa0412c0 in a () at a.c:1\n\n**#1  0x00007f31aa0412d0 in b (v=0x1) at b.c:2** <-- here\n...\n\"#7  0x00007f31aa0412e0 in c () at c.c:3\",\n#8  0x00007f31aa0412f0 in lo               ng () at d.c:4´", "a@1 b@2 c@3 long@4"},
	{"pager", "#0  0x00007f31aa0412c0 in a (x=1, \n--Type <RET> for more, q to quit, c to continue without paging--c\n    y=2) at a.c:1\n---Type <return> to continue, or q <return> to quit---#1  0x00007f31aa0412d0 in b () at b.c:2\n", "a@1 b@2"},
	{"unfamiliar prefix", "job/7 ~ 12 >> #0  0x00007f31aa0412c0 in a ()\njob/7 ~ 13 >>    from /a.so\nother: hello\njob/7 ~ 13 >> #1  0x00007f31aa0412d0 in b () at b.c:2\n", "a b@2"},
	{"lldb stop notice", `Process 88 stopped
* thread #3, name = 'kiln', stop reason = signal SIGSEGV: invalid address (fault address: 0x18)
    frame #0: 0x00007f52c1203a10 libglaze.so´Pot::Fire(n=2) at pot.cpp:90:3
libglaze.so´Pot::Fire:
->  0x7f52c1203a10 <+48>: movq   0x18(%rdi), %rax
(lldb) bt all
  thread #1, name = 'kiln'
    frame #0: 0x00007f52c1303a10 libc.so.6´poll + 79
* thread #3, name = 'kiln', stop reason = signal SIGSEGV: invalid address (fault address: 0x18)
  * frame #0: 0x00007f52c1203a10 libglaze.so´Pot::Lid(this=0x0) at pot.h:7:3 [opt] [inlined]
    frame #1: 0x00007f52c1203a10 libglaze.so´Pot::Fire(cb=(libglaze.so´tick(int) at t.c:1))(int), int) + 48 at pot.cpp:90
    frame #2: 0x00007f52c1209b77 libglaze.so´___lldb_unnamed_symbol71$$libglaze.so + 23
    frame #3: 0x00007ffc00000010 0x00007f5248c01f3e
(lldb) clrstack
OS Thread Id: 0x3a1 (2)
        Child SP               IP Call Site
00007F0A11FFD1A0 00007F5248C01F3E Kiln.Oven.Heat() [/src/Oven.cs @ 12]
    rsp=00007f0a11ffd1a0 rbp=00007f0a11ffd1c0 rax=0000000000000000
00007F0A11FFD1D0 00007F5248C01F80 <unknown>`, "poll | * [Pot::Lid@7] Pot::Fire@90 native unknown | Kiln.Oven.Heat@12 unknown"},
	{"lldb without numbers", "libglaze.so´Pot::Fire(int) + 48\nlibc.so.6´start_thread + 7\n", "Pot::Fire start_thread"},
	{"pe", "Exception object: 00007f0a00001000\nException type:   System.IO.IOException\nMessage:          no\nInnerException:   <none>\nStackTrace (generated):\n    SP               IP               Function\n    00007F0A11FFD1A0 00007F0A22B04C1E Kiln.dll!Kiln.Oven.Heat()+0x5e\n", "System.IO.IOException! Kiln.Oven.Heat"},
	{"coredumpctl", `           PID: 7100 (kiln)
        Signal: 6 (ABRT)
       Message: Process 7100 (kiln) of user 1000 dumped core.

                Module libglaze.so with build-id 0a1b2c3d
                Stack trace of thread 7102:
                #0  0x00007e90d4a11c3b _ZN3Pot4FireEi (libglaze.so + 0x11c3b)
                #1  0x00007e9055c40a12 n/a (/memfd:doublemapper (deleted) + 0x10a12)

                Stack trace of thread 7100:
                #0  0x00007e90d5231f08 n/a (libcoreclr.so + 0x231f08)`, "* Pot::Fire unknown | libcoreclr.so+0x231f08"},
	{"eu-stack", "PID 7100 - core\nTID 7102:\n#0  0x00007e90d4a11c3b     Pot::Fire(int) - libglaze.so\n    /src/pot.cpp:90:3\n#1  0x00007e9055c40a12 - 1\nTID 7100:\n#0  0x00007e90d5231f08 poll\n", "Pot::Fire@90 unknown | poll"},
	{"sanitizer", `==931==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000000010 at pc 0x7f0a9c2210b4
    #0 0x7f0a9c2210b4 in Pot::Fire(int) /src/pot.cpp:90:5
    #1 0x7f0a9c2219f4 in mix (/opt/libglaze.so+0x419f4)
freed by thread T0 here:
    #0 0x7f0a9d000010 in free (/usr/lib/libasan.so.8+0xd7010)`, "* Pot::Fire@90 mix | free"},
	{"tombstone", `F/DEBUG   (  410): pid: 4100, tid: 4101, name: kiln  >>> org.kiln <<<
F/DEBUG   (  410): signal 6 (SIGABRT), code -6 (SI_TKILL), fault addr --------
F/DEBUG   (  410):     r0 00000000  r1 00001005  r2 00000006  r3 00000008
F/DEBUG   (  410):     ip 0000000b  sp bec7d8a0  lr b6d2c1a5  pc b6d2e5a8  cpsr 200f0010
F/DEBUG   (  410): backtrace:
F/DEBUG   (  410):     #00 pc 000425a8  /system/lib/libc.so (tgkill+12)
F/DEBUG   (  410):     #01 lr 000401a5  /data/base.apk!libglaze.so (offset 0x1000) (Pot::Fire(int)+44) (BuildId: 0a1b)
F/DEBUG   (  410):     #02 pc 00001234  <anonymous:b0000000>`, "* tgkill Pot::Fire unknown sp=0xbec7d8a0"},
	{"many kernel lines", `[ 1.5] kiln[931]: segfault at 0 ip 0000000000000000 sp 00007f10a1ffd3c0 error 14 in kiln[55d0a0000000+1000]
[ 2.5] traps: kiln[940] general protection fault ip:7f10c2345a10 sp:7f10a1ffd3d0 error:0 in libc.so.6[7f10c2300000+9a000]`,
		"* unknown sp=0x7f10a1ffd3c0 || * native sp=0x7f10a1ffd3d0"},
	{"out of memory", `[ 1.5] kiln invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0
[ 1.5] Call Trace:
[ 1.5]  dump_stack_lvl+0x4a/0x63
[ 1.5] RIP: 0033:0x7f10c2345a10
[ 1.5] RSP: 002b:00007f10a1ffd3c0 EFLAGS: 00010206`, ""},
	{"old exception", `Unhandled Exception: Kiln.LoadException: missing ---> System.IO.IOException: first
second line
   at Kiln.Store.Open[T](String name, List´1& rows) in C:\Program Files (x86)\Store.cs:line 31
--- End of stack trace from previous location where exception was thrown ---
   at Kiln.Store.<FillAsync>g__Retry|4_0(Int32 n)
   at Kiln.Store.Cut(Int32 n, Str`, "* Kiln.LoadException! System.IO.IOException! Kiln.Store.Open[T]@31 Kiln.Store.<FillAsync>g__Retry|4_0 Kiln.Store.Cut"},
	{"translated", "System.IO.IOException: nein\n   bei Kiln.Oven.Heat() in C:\\src\\Oven.cs:Zeile 9.\n   --- Ende der internen Ausnahmestapelüberwachung ---\n   在 Kiln.Oven.Run() 位置 C:\\src\\Oven.cs:行号 12\n", "System.IO.IOException! Kiln.Oven.Heat@9 Kiln.Oven.Run@12"},
	{"xUnit", "      System.AggregateException : bad\n      ---- System.IO.IOException : worse\n      Stack Trace:\n        /src/Oven.cs(12,0): at Kiln.Oven.Heat()\n        ----- Inner Stack Trace -----\n           at Kiln.Oven.Run()\n", "System.AggregateException! System.IO.IOException! Kiln.Oven.Heat@12 Kiln.Oven.Run"},
	{"without at", "System.IO.IOException: no\nKiln.Oven.Heat(Int32 n)\nKiln.Oven.Run()\n", "System.IO.IOException! Kiln.Oven.Heat Kiln.Oven.Run"},
	{"newlines lost", "Unhandled exception. System.IO.IOException: no   at Kiln.Oven.Heat() in /src/Oven.cs:line 3   at Kiln.Oven.Run() at Kiln.Main()", "* System.IO.IOException! Kiln.Oven.Heat@3 Kiln.Oven.Run Kiln.Main"},
	{"escaped newlines", `level=error err="System.IO.IOException: no\r\n   at Kiln.Oven.Heat() in C:\\new\\Oven.cs:line 3\r\n   at Kiln.Oven.Run()" id=7`, "System.IO.IOException! Kiln.Oven.Heat@3 Kiln.Oven.Run"},
	{"Mono", `Stacktrace:

  at <unknown> <0xffffffff>
  at (wrapper managed-to-native) Kiln.Native.Fire (int) <0x00057>
  at Kiln.Oven.Heat () [0x0001c] in <0a1b2c3d4e5f60718293a4b5c6d7e8f9>:0
  at Kiln.Oven.Run () [0x00002] in /src/Oven.cs:12

Native stacktrace:

	/opt/libglaze.so(glaze_mix+0x2c) [0x7f66e0a412c0]
	/opt/libglaze.so(+0x419f4)[0x7f66e0a419f4]
	kiln() [0x41a2b0]
	[0x40c1d2e3]`, "unknown Kiln.Native.Fire Kiln.Oven.Heat Kiln.Oven.Run@12 || glaze_mix /opt/libglaze.so+0x419f4 native unknown"},
	{"macOS", "Thread 0 Crashed:: Dispatch queue: main\n0   libglaze.dylib   0x0000000104a412c0 glaze_mix + 44\n1   libcoreclr.dylib \t0x104b00010 0x104b00000 + 16\n2   ???   \t0x280001234 ???\n", "* glaze_mix libcoreclr.dylib+0x10 unknown"},
	{"WinDbg", "00 00007f0a´11ffd100 00007f0a´9c2210b4     libglaze!Pot::Fire+0x34 [/src/pot.cpp @ 90]\n01 00007f0a´11ffd140 00007f0a´22b04c1e     libc_2_35+0x1234\n", "Pot::Fire@90 libc_2_35+0x1234"},
	{"Visual Studio", ">\tlibglaze.so!Pot::Fire(int n) Line 90\tC++\n \tKiln.dll!Kiln.Oven.Heat() Line 12\tC#\n", "Pot::Fire@90 Kiln.Oven.Heat@12"},
}

func TestShapes(t *testing.T) {
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			assert.Equal(t, shape.want, outline(read(t, strings.ReplaceAll(shape.text, "´", "`"))))
		})
	}
}

func example(t *testing.T, name string) *backtrace.Crash { return read(t, examples(t, name)[name]) }

func moduleNamed(t *testing.T, process *backtrace.Process, name string) *backtrace.Module {
	t.Helper()
	for _, module := range process.Modules {
		if module.Name() == name {
			return module
		}
	}
	require.FailNow(t, "no module "+name)
	return nil
}

func TestThumbSession(t *testing.T) {
	process := example(t, "53-gdb_thumb_registers-arm32.txt").Processes[0]
	top := process.Threads[0].Pasted.Frames[0]
	assert.Equal(t, []backtrace.Argument{{Name: "this", Value: "0x1b7e4d0"}, {Name: "out", Value: "0x6c1fe6a4"}}, top.Arguments)
	assert.Equal(t, &backtrace.FrameInfo{CFA: new(backtrace.Address(0x6c1fe698)), SavedPC: new(backtrace.Address(0x6d8d4b2e))}, top.Info)
	require.Len(t, process.Listings, 1)
	assert.Equal(t, backtrace.ListedInstruction{Address: 0x6d8d53a6, Text: "ldr r0, [r3, #40]", Current: true, InputLine: 44}, process.Listings[0][6])
}

func TestInfoFrameBeforeBacktrace(t *testing.T) {
	stack := read(t, `Stack frame at 0xbeffe010:
 pc = 0xaf000010; saved pc = 0xaf000010
 Outermost frame: previous frame identical to this frame (corrupt stack?)
 caller of frame at 0xbeffe000
(gdb) bt
#0  0xb6000010 in mix () from /opt/libglaze.so
#1  0xaf000010 in ?? ()`).Processes[0].Threads[0].Pasted
	assert.Equal(t, backtrace.IdenticalFrame, stack.Break)
	assert.Equal(t, backtrace.Address(0xbeffe000), *stack.Frames[1].Info.CalleeCFA)
}

func TestLLDBListingWithBytes(t *testing.T) {
	process := read(t, shortStack+"->  0xffffb07a0790: 0xb9400c00   ldr    w0, [x0, #0xc]\n    0xffffb07a0794: 0xd65f03c0   ret\n").Processes[0]
	assert.Equal(t, "ret", process.Listings[0][1].Text)
	code, err := memory.Uint(process.Memory, 0xffffb07a0790, 8)
	require.NoError(t, err)
	assert.Equal(t, uint64(0xd65f03c0b9400c00), code)
}

func TestKernelMappingAndCode(t *testing.T) {
	process := example(t, "27-dmesg_code-x64.txt").Processes[0]
	assert.Equal(t, []backtrace.Mapping{{Range: backtrace.Range{Start: 0x7f25184e7000, End: 0x7f251859a000}, FileOffset: 0x21000}}, process.Modules[0].Mappings)
	code, err := memory.Uint(process.Memory, 0x7f25185533a6, 3)
	require.NoError(t, err)
	assert.Equal(t, uint64(0x08508b), code)
}

func TestRealTranscripts(t *testing.T) {
	process := example(t, "real-gdb-memory-arm.txt").Processes[0]
	word, err := memory.Word(process.Memory, process.Arch, 0xbecee0c4)
	require.NoError(t, err)
	assert.Equal(t, backtrace.Address(0xb6c670b5), word)
	assert.Equal(t, backtrace.Address(0xaee20000), moduleNamed(t, process, "libclrjit.so").Base)

	crash := example(t, "real-lldb-memory-x64.txt")
	assert.Regexp(t, `^\* codec::Reader<int>::read@18 decode_frame@27 unknown .* __libc_start_main_impl@360 native sp=0x7fffcb6742c0$`, outline(crash))
	assert.Equal(t, &backtrace.Module{Path: "/app/libcrashnative.so", Base: 0x7f9d4c008000, ID: "26a01a415cd7bf62b1988e1511e0ef805650ebed"},
		moduleNamed(t, crash.Processes[0], "libcrashnative.so"))

	overflow := threadsOf(example(t, "real-console-overflow.txt"))[0]
	assert.Equal(t, 0x273a, overflow.ID)
	assert.Equal(t, []int{16304, 0}, []int{overflow.Pasted.Frames[1].Repeats, overflow.Pasted.Frames[2].Repeats})
	assert.Equal(t, "ledger is out of balance", example(t, "real-console-failfast.txt").Events[0].Detail)
}

func TestCrashReport(t *testing.T) {
	text := examples(t, "real-crashreport.json")["real-crashreport.json"]
	crash := read(t, text)
	process := crash.Processes[0]
	assert.Len(t, process.Threads, strings.Count(text, `"crashed"`))
	assert.Equal(t, "SIGSEGV", process.Threads[0].Signal.Name)
	assert.Equal(t, 0x2618, process.PID)
	assert.Equal(t, "10.0.12", crash.Events[0].Subject)
	assert.Equal(t, backtrace.Address(0x7f9dcc800000), moduleNamed(t, process, "libcoreclr.so").Base)
	assert.Contains(t, outline(crash), "* wait4 libcoreclr.so+0x63a1e1")
	assert.Equal(t, outline(crash), outline(read(t, strings.ReplaceAll(text, "\n", ""))), "on one line")
}
