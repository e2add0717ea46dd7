package debugger

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/testkit"
	"github.com/stackstitch/stackstitch/internal/testkit/dumps"
)

const exampleHeader = `{"debugger": "gdb", "arch": "armv7", "pid": 7, "sysroot": "/r", "auxv": {"AT_ENTRY": "0x10400"},
"threads": [{"id": 7, "name": "main", "registers": {"r13": "0x1", "sp": "0x7000", "pc": "0x10410", "fpscr": "0x0"}}, {"id": 8}],
"signal": {"thread": 7, "number": 11, "code": 1, "detail": "0xc"},
"regions": [{"start": "0x10000", "end": "0x12000", "access": "r-x"}, {"start": "0x7000", "end": "0x9000", "access": "rw-"}],
"mappings": [{"start": "0x11000", "end": "0x12000", "offset": "0x1000", "path": "/my app (deleted)"},
 {"start": "0x10000", "end": "0x11000", "offset": "0x0", "path": "/my app (deleted)"},
 {"start": "0x7000", "end": "0x9000", "path": "[stack]"}, {"start": "0x20000", "end": "0x21000", "path": "/memfd:doublemapper (deleted)"}],
"libraries": [{"path": "/lib/libc.so.6", "text_start": "0x30100", "text_end": "0x30900"}]}`

func greet(header string) string {
	return Greeting + version + "\n" + strings.ReplaceAll(header, "\n", "") + "\n"
}

// fakeScript answers each request as it is written.
type fakeScript struct {
	answers  bytes.Buffer
	memory   backtrace.Memory
	requests int
	isGone   bool
}

func (f *fakeScript) Write(request []byte) (int, error) {
	var start, size uint64
	if _, err := fmt.Sscanf(string(request), "%x %x\n", &start, &size); err != nil || f.isGone {
		return len(request), err
	}
	f.requests++
	data := make([]byte, size)
	n := f.memory.Read(backtrace.Address(start), data)
	f.answers.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(n)), data[:n]...))
	return len(request), nil
}

func attachTo(t *testing.T, header string, m backtrace.Memory) (*Session, *fakeScript) {
	script := &fakeScript{memory: m}
	script.answers.WriteString(greet(header))
	session, err := Attach(bufio.NewReader(&script.answers), script)
	require.NoError(t, err)
	return session, script
}

func TestHeaderBecomesProcess(t *testing.T) {
	session, _ := attachTo(t, exampleHeader, new(memory.Sparse))
	p := session.Process
	assert.Equal(t, "/r", session.Sysroot)
	assert.Equal(t, backtrace.GDBSession, p.Source)
	assert.Equal(t, backtrace.ARM, p.Arch)
	assert.Equal(t, backtrace.Address(0x10400), p.Entry)
	assert.Equal(t, &backtrace.Signal{Name: "SIGSEGV", Code: new(1), Address: new(backtrace.Address(0xc))}, p.Signal)
	assert.Equal(t, []bool{true, false}, []bool{p.Threads[0].Crashed, p.Threads[1].Crashed})
	sp, _ := p.Threads[0].Registers.Get(p.Arch.SP())
	assert.Equal(t, backtrace.Address(0x7000), sp)
	span := func(start, end backtrace.Address) backtrace.Range { return backtrace.Range{Start: start, End: end} }
	assert.Equal(t, []backtrace.Region{
		{Range: span(0x7000, 0x9000), Read: true, Write: true}, {Range: span(0x10000, 0x12000), Read: true, Execute: true},
	}, p.Regions)
	assert.Equal(t, []*backtrace.Module{
		{Path: "/my app", Deleted: true, Base: 0x10000, Mappings: []backtrace.Mapping{{Range: span(0x10000, 0x11000)}, {Range: span(0x11000, 0x12000), FileOffset: 0x1000}}},
		{Path: "/lib/libc.so.6", Mappings: []backtrace.Mapping{{Range: span(0x30100, 0x30900), FileOffset: -1}}},
	}, p.Modules)
}

func TestMemoryAsksForEachPageOnce(t *testing.T) {
	var known memory.Sparse
	known.Write(0x7000, bytes.Repeat([]byte{1}, pageSize+8))
	known.Write(0x11000, make([]byte, pageSize))
	session, script := attachTo(t, exampleHeader, &known)
	script.requests = 0
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() { assert.Equal(t, 24, session.Process.Memory.Read(0x7ff0, make([]byte, 64))) })
	}
	readers.Wait()
	assert.Equal(t, 2, script.requests)
	assert.Zero(t, session.Process.Memory.Read(0x11000, make([]byte, 4)), "a blank page of a read-only file")
	require.NoError(t, session.Err())

	script.isGone = true
	assert.Zero(t, session.Process.Memory.Read(0x50000, make([]byte, 4)))
	assert.ErrorIs(t, session.Err(), errGone)
}

func TestRefusals(t *testing.T) {
	for sent, want := range map[string]string{
		Greeting + "2\n{}\n":                 "another version",
		Greeting + "1\n{":                    "went away",
		greet("[]"):                          "cannot be read",
		greet(`{"debugger": "kernel core"}`): "expected gdb or lldb",
		greet(`{"debugger": "gdb", "arch": "riscv:rv64"}`):         `is "riscv:rv64"`,
		greet(`{"debugger": "lldb", "arch": "x86_64"}`):            "no stopped thread",
		Greeting + "1\n" + strings.Repeat(" ", maxHeader+pageSize): "limit of 32 MiB",
	} {
		_, err := Attach(bufio.NewReader(strings.NewReader(sent)), io.Discard)
		assert.ErrorContains(t, err, want)
	}
}

func TestModulesAreThoseOfACore(t *testing.T) {
	for _, name := range []string{"x64-net10/callback-full/createdump.core", "arm-net8/stub/kernel.core", "single-file/pinvoke/kernel.core"} {
		dumped := dumps.Open(t, testkit.Corpus(t, name))

		h := header{Debugger: "gdb", Arch: "i386", Threads: []thread{{ID: 1}}}
		var want []*backtrace.Module
		for _, m := range dumped.Modules {
			if m.Path == backtrace.VDSOPath {
				continue
			}
			want = append(want, m)
			for _, mapped := range m.Mappings {
				h.Mappings = append(h.Mappings, mapping{mapped.Start, mapped.End, backtrace.Offset(mapped.FileOffset), m.Path})
			}
		}
		text, err := json.Marshal(h)
		require.NoError(t, err)
		session, _ := attachTo(t, string(text), dumped.Memory)
		assert.Equal(t, want, session.Process.Modules, name)
	}
}

func TestScript(t *testing.T) {
	text, err := script("lldb", `/opt/a "b"/stackstitch`)
	require.NoError(t, err)
	assert.Contains(t, text, `STITCH_BINARY = "/opt/a \"b\"/stackstitch"`)
	assert.Contains(t, text, `b"`+Greeting+version+`\n"`)
	_, err = Script("shared")
	assert.EqualError(t, err, `there is no script for "shared"; expected gdb or lldb`)
}

func FuzzAttach(f *testing.F) {
	f.Add([]byte(greet(exampleHeader) + "\x08\x00\x00\x00\x7fELF\x01\x01\x01\x00"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		session, err := Attach(bufio.NewReader(bytes.NewReader(sent)), io.Discard)
		if err != nil {
			return
		}
		var last backtrace.Address
		for _, r := range session.Process.Regions {
			require.True(t, last <= r.Start && r.Start < r.End)
			last = r.End
		}
		require.LessOrEqual(t, session.Process.Memory.Read(0x7ffe, make([]byte, 8)), 8)
	})
}
