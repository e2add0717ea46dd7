package dwarfcfi

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// framed is push rbp; mov rbp, rsp; an epilogue at 0x14; and more of the body from 0x15.
const framed = "41 0e10 8602 43 0d06 50 0a 0c0708 c6 41 0b"

var dwarfSteps = []struct {
	name           string
	arch           backtrace.Arch
	program        string
	at             backtrace.Offset
	callee, caller values
}{
	{"entry", backtrace.X64, framed, 0, values{"rbp": 1, "eflags": 2}, values{"rsp": stack + 8, "rip": saved, "rbp": 1}},
	{"after a push", backtrace.X64, framed, 1, nil, values{"rsp": stack + 16, "rip": saved + 8, "rbp": saved}},
	{"epilogue", backtrace.X64, framed, 0x14, values{"rbp": 1}, values{"rsp": stack + 8, "rip": saved, "rbp": 1}},
	{"remembered", backtrace.X64, framed, 0x15, values{"rbp": stack + 32}, values{"rsp": stack + 48, "rip": saved + 40, "rbp": saved + 32}},
	{"absent and undefined", backtrace.X64, "8304 0706 2e10", 0, values{"rbx": 1, "rbp": 2}, values{"rsp": stack + 8, "rip": saved}},
	{"swapped", backtrace.X64, "090306 090603", 0, values{"rbx": 1, "rbp": 2}, values{"rsp": stack + 8, "rip": saved, "rbx": 2, "rbp": 1}},
	{"signed forms", backtrace.X64, "12077e 11037f 15067f 2f0c02", 0, nil,
		values{"rsp": stack + 16, "rip": saved + 8, "rbx": saved + 24, "rbp": stack + 24, "r12": saved + 32}},
	{"vector registers", backtrace.X64, "052101 051101", 0, nil, values{"rsp": stack + 8, "rip": saved}},
	{"signal context", backtrace.X64, "0f03772006 1007027728 1010027730", 0, nil, values{"rsp": saved + 0x28, "rip": saved + 0x30}},
	{"PLT, before the push", backtrace.X64, "0f0b 7708 8000 3f1a 3b2a 3324 22", 6, nil, values{"rsp": stack + 8, "rip": saved}},
	{"PLT, after the push", backtrace.X64, "0f0b 7708 8000 3f1a 3b2a 3324 22", 11, nil, values{"rsp": stack + 16, "rip": saved + 8}},
	{"32-bit sums wrap", backtrace.X86, "1603 06 0cffffffff 22", 0, nil, values{"esp": stack + 4, "eip": saved, "ebx": stack + 3}},
	{"leaf", backtrace.ARM64, "", 0, values{"x30": 9}, values{"sp": stack, "pc": 9, "x30": 9}},
	{"signed return address", backtrace.ARM64, "41 2d 41 0e10 9d02 9e01", 8, nil, values{"sp": stack + 16, "pc": saved + 8, "x29": saved, "x30": saved + 8}},
}

func TestDWARFSteps(t *testing.T) {
	for _, c := range dwarfSteps {
		caller, err := step(open(t, withFDE(c.arch, unhex(c.program))), c.at, c.callee)
		require.NoError(t, err, c.name)
		assert.Equal(t, c.caller, caller, c.name)
	}
}

func TestDWARFFailures(t *testing.T) {
	failure := func(program string) error {
		_, err := step(open(t, withFDE(backtrace.X64, unhex(program))), 0, nil)
		return err
	}
	assert.ErrorIs(t, failure("0710"), ErrOutermost)
	assert.ErrorIs(t, failure("0d06"), ErrUnknownRegister)
	assert.ErrorIs(t, failure("0e8804"), memory.AbsentError{Address: stack + 0x200})
	for program, want := range map[string]string{
		"0810": "where the return address is", "3f": "unknown opcode 0x3f", "0b": "no state", "0e": "ends too soon",
		"0f032ffdff": "limit of 1000 steps", "0f0331301b": "divides by zero", "0f0122": "stack is empty",
		"0f01e0": "unknown operation", strings.Repeat("0a", 300): "remembered states is 257, over the limit of 256",
	} {
		assert.ErrorContains(t, failure(program), want)
	}
}

func TestExpressions(t *testing.T) {
	for expression, want := range map[string]int64{
		"35 33 1c": 2, "09f9 32 1b": -3, "37 34 1d": 3, "09f8 31 26": -4, "38 32 25": 2, "33 1f 19": 3, "30 20": -1,
		"31 32 16 1c": 1, "31 32 14": 1, "31 32 33 1502": 1, "31 32 33 17": 2, "31 32 33 17 13 13": 3, "33 12 1e": 9,
		"09ff 31 2d": 1, "35 31 280100 36": 5, "35 30 280100 36": 6, "0b00ff 2305": -251, "36 33 27 38 21": 13,
		"03 1004000000000000": base + 0x10,
	} {
		got, err := evaluate(unhex(expression), frame{arch: backtrace.X64, base: base}, 0x400, nil)
		require.NoError(t, err, expression)
		assert.Equal(t, want, int64(got), expression)
	}
}

func TestFindAndRows(t *testing.T) {
	searchable := withFDE(backtrace.X64, unhex(framed+"41 0f03772006"))
	unsearchable := bytes.Clone(searchable)
	unsearchable[tablesAt+2] = byte(omitted)
	for _, image := range [][]byte{searchable, unsearchable} {
		table := open(t, image)
		for _, outside := range []backtrace.Offset{functionStart - 1, functionEnd} {
			_, err := table.Find(outside)
			assert.ErrorIs(t, err, errNoEntry)
		}
		entry, err := table.Find(functionEnd - 1)
		require.NoError(t, err)
		assert.Equal(t, backtrace.Offset(functionEnd), entry.LSDA)
		assert.True(t, entry.SignalFrame)
		rows, err := entry.Rows()
		require.NoError(t, err)
		require.Len(t, rows, 6)
		rules := []string{"rbp=[cfa-16]", "rip=[cfa-8]"}
		assert.Equal(t, Row{Start: 0x804, End: 0x814, CFARegister: 6, CFAOffset: 16, CFA: "rbp+16", Rules: rules}, rows[2])
		assert.Equal(t, Row{Start: 0x816, End: functionEnd, CFARegister: backtrace.NoRegister, CFA: "expr(rsp+32, deref)", Rules: rules}, rows[5])
	}
}

func TestEmptyEntryDoesNotHideTheFunctionAtItsAddress(t *testing.T) {
	entry, err := open(t, withFDEs(backtrace.ARM64, nil, 0, 0, 8)).Find(functionStart + 4)
	require.NoError(t, err)
	assert.Equal(t, backtrace.Offset(functionStart+8), entry.End)
}

var ehabiSteps = []struct {
	name, cfa      string
	image          []byte
	callee, caller values
}{
	{"leaf", "sp+0", withExidx(0x80b0b0b0), values{"lr": 9}, values{"sp": stack, "lr": 9, "pc": 9}},
	{"inline", "sp+16", withExidx(0x8001a8b0), nil, values{"sp": stack + 16, "r4": saved + 8, "lr": saved + 12, "pc": saved + 12}},
	{"arguments", "sp+12", withExidx(toExtab, 0x81018400, 0xb105b0b0), nil,
		values{"sp": stack + 12, "lr": saved, "pc": saved, "r0": saved + 4, "r2": saved + 8}},
	{"frame register", "r7+0", withExidx(toExtab, 0x40, 0x01974184, 0x08b0b0b0), values{"r7": stack + 16},
		values{"sp": stack + 16, "r7": saved + 8, "lr": saved + 12, "pc": saved + 12}},
	{"other banks", "sp+56", withExidx(toExtab, 0x8202c981, 0xb8c0c703, 0xc8008800), nil, values{"sp": stack + 56, "pc": saved + 52}},
	{"absent register", "sp+524", withExidx(0x80b201a0), values{"lr": 9, "r4": 1}, values{"sp": stack + 524, "lr": 9, "pc": 9}},
	{"popped sp", "loaded from the stack", withExidx(0x808600b0), nil, values{"sp": saved, "lr": saved + 4, "pc": saved + 4}},
}

func TestEHABISteps(t *testing.T) {
	for _, c := range ehabiSteps {
		table := open(t, c.image)
		caller, err := step(table, 4, c.callee)
		require.NoError(t, err, c.name)
		assert.Equal(t, c.caller, caller, c.name)
		entry, _ := table.Find(functionStart)
		rows, _ := entry.Rows()
		assert.Equal(t, c.cfa, rows[0].CFA, c.name)
	}
}

func TestEHABIFailures(t *testing.T) {
	failure := func(word int64) error {
		_, err := step(open(t, withExidx(word)), 0, nil)
		return err
	}
	assert.ErrorIs(t, failure(1), errCantUnwind)
	assert.ErrorIs(t, failure(0x808000b0), errCantUnwind)
	assert.ErrorIs(t, failure(0x80b0b0b0), ErrUnknownRegister)
	assert.ErrorIs(t, failure(0x8097a8b0), ErrUnknownRegister)
	assert.ErrorIs(t, failure(0x803f8400), memory.AbsentError{Address: stack + 0x100})
	for word, want := range map[int64]string{
		0x80b100b0: "spare", 0x809db0b0: "reserved", 0x80b4b0b0: "spare", 0x80ffb0b0: "spare",
		0x80000084: "cut short", 0x83b0b0b0: "compact model 3", 0x10000: "ends too soon",
	} {
		assert.ErrorContains(t, failure(word), want)
	}
}

func TestEHABIEntry(t *testing.T) {
	for want, extab := range map[backtrace.Offset][]int64{
		tablesAt + 24: {0x40, 0x00a8b0b0}, 0: {0x8100a8b0, 0}, tablesAt + 20: {0x8100a8b0, 0x1234},
	} {
		entry, err := open(t, withExidx(toExtab, extab...)).Find(functionStart)
		require.NoError(t, err)
		assert.Equal(t, want, entry.LSDA)
		assert.True(t, entry.EHABI && !entry.SignalFrame && entry.End == functionEnd)
	}
	restorer, err := open(t, withExidx(toExtab, 0x810107b1, 0x0f8fffb0)).Find(functionStart)
	require.NoError(t, err)
	assert.True(t, restorer.SignalFrame)
}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("../testdata/elf/" + name)
	require.NoError(t, err)
	return data
}

func TestCompiledFunctionsHaveTheirOwnEntries(t *testing.T) {
	for _, name := range []string{"x64.elf", "x86-fixed.elf", "arm.elf"} {
		image := fixture(t, name)
		file, err := elffile.Open(bytes.NewReader(image))
		require.NoError(t, err)
		for _, function := range file.Functions() {
			entry, err := open(t, image).Find(function.Start)
			if function.Name == "bare" {
				assert.ErrorIs(t, err, errNoEntry, name)
				continue
			}
			require.NoError(t, err, name)
			assert.Equal(t, function.Range, elffile.Range{Start: entry.Start, End: entry.End}, name)
		}
	}
}

func TestDebugFileIsAskedOnlyForWhatTheImageLacks(t *testing.T) {
	debug := fixture(t, "arm.elf")
	var described backtrace.Offset
	for entry := range open(t, debug).Entries() {
		described = entry.Start
	}
	// The code that .debug_frame describes is CANTUNWIND here.
	image := withExidx(0x80a8b0b0)
	copy(image[tablesAt:], words(0, 1, functionStart-tablesAt-8, 0x80a8b0b0))
	asked := 0
	table, err := Open(bytes.NewReader(image), func() io.ReaderAt { asked++; return bytes.NewReader(debug) })
	require.NoError(t, err)

	_, err = table.Find(functionStart)
	require.NoError(t, err)
	assert.Zero(t, asked)
	entry, err := table.Find(described)
	require.NoError(t, err)
	assert.False(t, entry.EHABI)
	_, err = table.Find(functionStart - 1)
	assert.ErrorIs(t, err, errCantUnwind)
	assert.Equal(t, 1, asked)
}

func exercise(t *testing.T, image []byte) {
	table, err := Open(bytes.NewReader(image), nil)
	if err != nil {
		return
	}
	_, _ = step(table, 4, values{"lr": 1})
	for entry, err := range table.Entries() {
		if err == nil {
			_, _ = step(table, entry.Start-functionStart, nil)
			rows, _ := entry.Rows()
			for _, row := range rows {
				require.GreaterOrEqual(t, row.Start, entry.Start)
			}
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add(fixture(f, "arm.elf"))
	f.Add(fixture(f, "x86-fixed.elf"))
	f.Add(withFDE(backtrace.X64, unhex(framed)))
	f.Fuzz(exercise)
}

func FuzzProgram(f *testing.F) {
	for _, c := range dwarfSteps {
		f.Add(unhex(c.program))
	}
	f.Fuzz(func(t *testing.T, program []byte) { exercise(t, withFDE(backtrace.X64, program)) })
}

func FuzzEHABI(f *testing.F) {
	for _, c := range ehabiSteps {
		f.Add(c.image[tablesAt:][:32])
	}
	f.Fuzz(func(t *testing.T, tables []byte) {
		image := withExidx(1)
		copy(image[tablesAt:], tables)
		exercise(t, image)
	})
}

func BenchmarkStep(b *testing.B) {
	table := open(b, withFDE(backtrace.X64, unhex(framed)))
	var m memory.Sparse
	m.WriteWords(backtrace.X64, stack, 1, 2)
	var registers backtrace.Registers
	registers.Set(backtrace.X64.FP(), stack)
	for b.Loop() {
		entry, _ := table.Find(functionStart + 8)
		if _, err := entry.Step(base, backtrace.X64.ReturnPC(base+functionStart+9), registers, &m); err != nil {
			b.Fatal(err)
		}
	}
}
