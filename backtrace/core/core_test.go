package core_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/core"
	"github.com/stackstitch/stackstitch/internal/testkit"
	"github.com/stackstitch/stackstitch/internal/testkit/dumps"
)

var arches = []backtrace.Arch{backtrace.X64, backtrace.X86, backtrace.ARM, backtrace.ARM64}

const (
	libraryBase = 0x40000
	stackBase   = 0x70000
)

func sample(arch backtrace.Arch) testkit.Core {
	registers := map[string]backtrace.Address{
		arch.RegisterName(arch.PC()): 0x41234, arch.RegisterName(arch.SP()): stackBase,
		arch.RegisterName(backtrace.Status): 0x30, arch.RegisterName(1): 0x11,
	}
	c := testkit.Core{
		Arch: arch, PID: 7, Command: "app --flag ",
		Threads:  []testkit.CoreThread{{ID: 8, Registers: registers, Signal: 11, Code: 1, Address: 0xc}, {ID: 7, Signal: 11}},
		Auxv:     map[uint64]backtrace.Address{9: 0x41000, 25: stackBase + 8, 31: stackBase + 17},
		Segments: []testkit.CoreSegment{{Start: stackBase, Data: []byte("frames..SECRET=1\x00/bin/app\x00......")}},
	}
	c.Load("/lib/liba.so", libraryBase, testkit.CoreLibrary(arch, []byte{0xab, 0xcd}))
	return c
}

func tryRead(data []byte) (*backtrace.Crash, error) {
	return core.Read(bytes.NewReader(data), int64(len(data)))
}

func read(t *testing.T, data []byte) *backtrace.Process {
	t.Helper()
	crash, err := tryRead(data)
	require.NoError(t, err)
	return crash.Processes[0]
}

func known(p *backtrace.Process, a backtrace.Address, size int) string {
	data := make([]byte, size)
	return string(data[:p.Memory.Read(a, data)])
}

func TestEachArchitecture(t *testing.T) {
	for _, arch := range arches {
		t.Run(string(arch), func(t *testing.T) {
			p := read(t, sample(arch).Bytes())
			assert.Equal(t, backtrace.KernelCore, p.Source)
			assert.Equal(t, arch, p.Arch)
			assert.Equal(t, 7, p.PID)
			assert.Equal(t, "app --flag", p.Command)
			assert.Equal(t, backtrace.Address(0x41000), p.Entry)
			assert.Equal(t, "SECRET=1\x00/bin/app\x00", known(p, p.Arguments.Start, int(p.Arguments.End-p.Arguments.Start)))
			assert.Equal(t, &backtrace.Signal{Name: "SIGSEGV", Code: new(1), Address: new(backtrace.Address(0xc))}, p.Signal)

			require.Len(t, p.Threads, 2)
			assert.Equal(t, 8, p.Threads[0].ID)
			assert.True(t, p.Threads[0].Crashed)
			assert.False(t, p.Threads[1].Crashed)
			for r, want := range map[backtrace.Register]backtrace.Address{arch.PC(): 0x41234, arch.SP(): stackBase, backtrace.Status: 0x30, 1: 0x11} {
				got, _ := p.Threads[0].Registers.Get(r)
				assert.Equal(t, want, got, arch.RegisterName(r))
			}

			require.Len(t, p.Modules, 1)
			assert.Equal(t, "abcd", p.Modules[0].ID)
			assert.Equal(t, backtrace.Address(libraryBase), p.Modules[0].Base)
			assert.Len(t, p.Modules[0].Mappings, 3)
			assert.Equal(t, backtrace.Region{Range: backtrace.Range{Start: 0x41000, End: 0x42000}, Read: true, Execute: true}, p.Regions[1])
		})
	}
}

func TestSignals(t *testing.T) {
	type threads = []testkit.CoreThread
	for name, test := range map[string]struct {
		source  backtrace.Source
		threads threads
		want    *backtrace.Signal
		crashed int
	}{
		"sent":                 {backtrace.KernelCore, threads{{Signal: 6, Code: -6, Address: 42}}, &backtrace.Signal{Name: "SIGABRT", Code: new(-6), Sender: new(42)}, 0},
		"no address":           {backtrace.KernelCore, threads{{Signal: 11, Code: 0x80}}, &backtrace.Signal{Name: "SIGSEGV", Code: new(0x80)}, 0},
		"real-time":            {backtrace.QEMUCore, threads{{Signal: 34}}, &backtrace.Signal{Name: "SIG34"}, 0},
		"createdump":           {backtrace.Createdump, threads{{}, {Signal: 6}}, &backtrace.Signal{Name: "SIGABRT"}, 1},
		"createdump, on all":   {backtrace.Createdump, threads{{Signal: 6}, {Signal: 6}}, &backtrace.Signal{Name: "SIGABRT"}, -1},
		"createdump, no crash": {backtrace.Createdump, threads{{}}, nil, -1},
		"stopped by gdb":       {backtrace.GDBCore, threads{{Signal: 19}}, nil, -1},
	} {
		t.Run(name, func(t *testing.T) {
			p := read(t, testkit.Core{Source: test.source, Threads: test.threads}.Bytes())
			assert.Equal(t, test.source, p.Source)
			assert.Equal(t, test.want, p.Signal)
			assert.Equal(t, test.crashed, slices.IndexFunc(p.Threads, func(t *backtrace.Thread) bool { return t.Crashed }))
		})
	}
}

func TestWaitsForChild(t *testing.T) {
	for arch, wait4 := range map[backtrace.Arch]map[string]backtrace.Address{
		backtrace.X64: {"orig_rax": 61}, backtrace.X86: {"orig_eax": 114}, backtrace.ARM: {"r7": 114}, backtrace.ARM64: {"x8": 260},
	} {
		p := read(t, testkit.Core{Arch: arch, Threads: []testkit.CoreThread{{ID: 1}, {ID: 2, Registers: wait4}}}.Bytes())
		assert.False(t, p.Threads[0].WaitsForChild, arch)
		assert.True(t, p.Threads[1].WaitsForChild, arch)
	}
}

func TestPointerAuthMask(t *testing.T) {
	c := sample(backtrace.ARM64)
	c.PointerAuthMask = 0x7f << 48
	assert.Equal(t, c.PointerAuthMask, read(t, c.Bytes()).PointerAuthMask)
}

func TestAbsentMemoryIsNotZero(t *testing.T) {
	c := sample(backtrace.X64)
	c.Segments = append(c.Segments,
		testkit.CoreSegment{Start: 0x1004, Data: []byte("efgh"), Size: 0x100}, testkit.CoreSegment{Start: 0x1000, Data: []byte("abcd")})
	p := read(t, c.Bytes())
	assert.Equal(t, "cdefgh", known(p, 0x1002, 64))
	assert.Empty(t, known(p, 0xfff, 8))
	assert.Empty(t, known(p, libraryBase+0x1000, 8))
	assert.Empty(t, known(p, ^backtrace.Address(0), 8))
}

func TestOverlappingSegmentsLoseNoBytes(t *testing.T) {
	c := sample(backtrace.ARM)
	c.Segments = []testkit.CoreSegment{
		{Start: stackBase, Data: []byte("abcdef")},
		{Start: stackBase, Data: []byte("ab")},
		{Start: stackBase + 4, Data: []byte("efgh")},
	}
	assert.Equal(t, "abcdefgh", known(read(t, c.Bytes()), stackBase, 16))
}

func TestGcoreLeavesZerosWhereItCouldNotRead(t *testing.T) {
	c := sample(backtrace.X64)
	c.Segments[2].Zeros = 0x1000 // the library's code
	c.Segments = append(c.Segments, testkit.CoreSegment{Start: 0x1000, Zeros: 0x1000})
	assert.Len(t, known(read(t, c.Bytes()), libraryBase+0xffc, 8), 8)
	c.Source = backtrace.GDBCore
	p := read(t, c.Bytes())
	assert.Len(t, known(p, libraryBase+0xffc, 8), 4)
	assert.Len(t, known(p, 0x1000, 8), 8)
}

func TestModules(t *testing.T) {
	header := make([]byte, 0x100)
	copy(header, "MZ")
	header[0x3c] = 0x80
	copy(header[0x80:], "PE\x00\x00....\xef\xbe\xad\x0b") // with a count of sections that is damaged
	binary.LittleEndian.PutUint32(header[0x80+80:], 0x2a000)
	library := testkit.CoreLibrary(backtrace.X64, []byte{1})

	c := testkit.Core{Threads: []testkit.CoreThread{{}}, Auxv: map[uint64]backtrace.Address{33: 0x90000}}
	c.Files = []testkit.CoreFile{
		{Path: "/app/A.dll", Start: 0x10000, Size: 0x5000},
		{Path: "/app/A.dll", Start: 0x15000, Size: 0x1000},
		{Path: "/app/A.dll", Start: 0x25000, Size: 0x5000},
		{Path: "/lib/old.so (deleted)", Start: 0x30000, Size: 0x1000},
		{Path: "/memfd:doublemapper (deleted)", Start: 0x50000, Size: 0x1000},
		{Path: "/dev/zero (deleted)", Start: 0x51000, Size: 0x1000},
		{Path: "/SYSV00000000 (deleted)", Start: 0x52000, Size: 0x1000},
	}
	c.Segments = []testkit.CoreSegment{{Start: 0x15000, Data: header}, {Start: 0x30000, Data: library[:0x1000]}, {Start: 0x90000, Data: library}}
	c.Load("/lib/old.so (deleted)", libraryBase, library)
	var got []backtrace.Module
	for _, m := range read(t, c.Bytes()).Modules {
		got = append(got, backtrace.Module{Path: m.Path, Base: m.Base, ID: m.ID, Deleted: m.Deleted})
	}
	assert.Equal(t, []backtrace.Module{
		{Path: "/app/A.dll", Base: 0x15000, ID: "0BADBEEF2a000"},
		{Path: "/lib/old.so", Base: libraryBase, ID: "01", Deleted: true},
		{Path: "[vdso]", Base: 0x90000, ID: "01"},
	}, got)
}

func TestEachLoadOfAFileIsAModule(t *testing.T) {
	c := testkit.Core{Threads: []testkit.CoreThread{{}}}
	var want []backtrace.Module
	for i, path := range []string{"/lib/twice.so", "/memfd:plugin", "/lib/twice.so", "/memfd:plugin"} {
		base, deleted := libraryBase+backtrace.Address(i)<<20, i%2 == 1
		want = append(want, backtrace.Module{Path: path, Base: base, ID: "0" + strconv.Itoa(i%2*i), Deleted: deleted})
		if deleted {
			path += " (deleted)"
		}
		c.Load(path, base, testkit.CoreLibrary(backtrace.X64, []byte{byte(i % 2 * i)}))
	}
	var got []backtrace.Module
	for _, m := range read(t, c.Bytes()).Modules {
		got = append(got, backtrace.Module{Path: m.Path, Base: m.Base, ID: m.ID, Deleted: m.Deleted})
		assert.Less(t, m.Mappings[len(m.Mappings)-1].End, m.Base+1<<20)
	}
	assert.Equal(t, want, got)
}

// linked is a core without a list of files, whose linker's list is circular.
func linked() testkit.Core {
	var data []byte
	for _, word := range []uint32{1, 0x21014, 0x20100, 0, 0x20000, libraryBase, 0x21028, 0, 0x21014, 0} {
		data = binary.LittleEndian.AppendUint32(data, word)
	}
	return testkit.Core{
		Arch: backtrace.ARM, Source: backtrace.QEMUCore, Threads: []testkit.CoreThread{{}},
		Auxv: map[uint64]backtrace.Address{3: 0x10034, 7: 0x20000, 31: 0x21030},
		Segments: []testkit.CoreSegment{
			{Start: 0x10000, Size: 0x2000, Flags: elf.PF_R | elf.PF_X},
			{Start: 0x21000, Data: append(data, "liba.so\x00./app\x00"...)},
			{Start: libraryBase, Data: testkit.CoreLibrary(backtrace.ARM, []byte{2})},
		},
	}
}

func TestModulesFromTheLinkersList(t *testing.T) {
	modules := read(t, linked().Bytes()).Modules
	require.Len(t, modules, 2)
	code := backtrace.Mapping{Range: backtrace.Range{Start: 0x10000, End: 0x12000}}
	assert.Equal(t, &backtrace.Module{Path: "./app", Base: 0x10000, Mappings: []backtrace.Mapping{code}}, modules[0])
	assert.Equal(t, "02", modules[1].ID)
	assert.Len(t, modules[1].Mappings, 3)
}

func TestModulesOfEveryNamespace(t *testing.T) {
	c := linked()
	var second []byte
	for _, word := range []uint32{2, 0x22014, 0x20100, 0, 0x20000, libraryBase + 1<<20, 0x21028, 0, 0, 0} {
		second = binary.LittleEndian.AppendUint32(second, word)
	}
	c.Segments = append(c.Segments, testkit.CoreSegment{Start: 0x22000, Data: second})
	modules := read(t, c.Bytes()).Modules
	require.Len(t, modules, 3)
	assert.Equal(t, &backtrace.Module{Path: "liba.so", Base: libraryBase + 1<<20}, modules[2])
}

func TestMoreThan65535Segments(t *testing.T) {
	const count = 70_000
	c := sample(backtrace.X64)
	for i := range count {
		c.Segments = append(c.Segments, testkit.CoreSegment{Start: backtrace.Address(0x100000 + i*0x1000), Data: []byte{byte(i)}})
	}
	data := c.Bytes()
	p := read(t, data)
	assert.Len(t, p.Regions, len(c.Segments))
	assert.Equal(t, "\x6f", known(p, 0x100000+(count-1)*0x1000, 1))

	p = read(t, data[:len(data)-64-100]) // the count is in the last 64 bytes
	assert.Len(t, p.Regions, len(c.Segments))
	assert.EqualValues(t, 100, p.MissingBytes)
}

func TestACoreOfOver4GB(t *testing.T) {
	c := sample(backtrace.X64)
	c.Segments = append([]testkit.CoreSegment{{Start: 1 << 32, Zeros: 5 << 30}}, c.Segments...)
	p := dumps.Open(t, c.File(t))
	assert.Equal(t, "frames", known(p, stackBase, 6))
	assert.Equal(t, "\x00\x00", known(p, 1<<32+5<<30-2, 8))
}

func TestCutShortAnywhere(t *testing.T) {
	data := sample(backtrace.X64).Bytes()
	firstGood := 0
	for size := len(elf.ELFMAG); size < len(data); size += 7 {
		crash, err := tryRead(data[:size])
		if err != nil {
			require.ErrorContains(t, err, "cut short", size)
			require.Zero(t, firstGood)
			continue
		}
		p := crash.Processes[0]
		require.EqualValues(t, len(data)-size, p.MissingBytes)
		require.Equal(t, backtrace.KernelCore, p.Source, size)
		require.Len(t, known(p, libraryBase+0x2000, 0x1000), max(0, 0x1000-int(p.MissingBytes)))
		if firstGood == 0 {
			firstGood = size
			assert.Equal(t, "the notes are cut short", p.Damage)
		}
	}
	assert.Less(t, firstGood, 800, "one thread's registers are enough")
}

func TestDamagedNotesKeepWhatCameBefore(t *testing.T) {
	data := sample(backtrace.X64).Bytes()
	files := bytes.Index(data, []byte("ELIFCORE"))
	for offset, want := range map[int]string{files - 4: "impossible size", files + 12: "mapped files is damaged"} {
		damaged := slices.Clone(data)
		binary.LittleEndian.PutUint32(damaged[offset:], 0xfffffff0)
		p := read(t, damaged)
		assert.Len(t, p.Threads, 2)
		assert.Contains(t, p.Damage, want)
	}
}

func TestALostThreadCostsNoOtherAndPassesOnNoBlame(t *testing.T) {
	data := sample(backtrace.X64).Bytes()
	clear(data[bytes.Index(data, []byte("CORE"))-12:][:64])
	p := read(t, data)
	assert.Equal(t, backtrace.KernelCore, p.Source)
	assert.Equal(t, "part of the notes is blank", p.Damage)
	assert.Equal(t, "SIGSEGV", p.Signal.Name)
	assert.Len(t, p.Modules, 1)
	require.Len(t, p.Threads, 1)
	assert.False(t, p.Threads[0].Crashed)
}

func TestRefusals(t *testing.T) {
	patched := func(offset int, value byte) []byte {
		data := sample(backtrace.X64).Bytes()
		data[offset] = value
		return data
	}
	for want, data := range map[string][]byte{
		"not an ELF core":         []byte("#0 main ()"),
		"program or library":      testkit.CoreLibrary(backtrace.X64, nil),
		"big-endian":              patched(elf.EI_DATA, 2),
		"no known word size":      patched(elf.EI_CLASS, 9),
		"of a 64-bit RISCV":       patched(18, byte(elf.EM_RISCV)),
		"entries have 8 bytes":    patched(54, 8),
		"holds no Linux thread's": testkit.Core{}.Bytes(),
	} {
		_, err := tryRead(data)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRead(f *testing.F) {
	for _, arch := range arches {
		f.Add(sample(arch).Bytes())
	}
	f.Add(linked().Bytes())
	f.Add(testkit.Core{Source: backtrace.GDBCore, Threads: []testkit.CoreThread{{Signal: 6}}}.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		crash, err := tryRead(data)
		if err != nil {
			return
		}
		p := crash.Processes[0]
		require.NotEmpty(t, p.Threads)
		var last backtrace.Address
		for _, r := range p.Regions {
			require.True(t, last <= r.Start && r.Start < r.End)
			last = r.End
			known(p, r.Start, 64)
		}
	})
}
