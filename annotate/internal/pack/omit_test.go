package pack

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/source/fetch"
)

// reporter stands for all the stages between a process and its report.
type reporter func(*backtrace.Process, callstack.Sources) *report.Report

// redacted returns a redacted pack, and all its entries run together.
func redacted(t *testing.T, process *backtrace.Process, sources callstack.Sources, circumstances Circumstances, makeReport reporter) (*Pack, string) {
	t.Helper()
	var r Recorder
	recorded := r.Record(process, sources)
	circumstances.Redacted = true
	data, err := r.Finish(Result{
		Report: makeReport(process, recorded), Crash: &backtrace.Crash{}, Circumstances: circumstances,
		Replay: func(p *Pack) (*report.Report, error) {
			return makeReport(p.Crash.Processes[0], p.Replays[0].Sources()), nil
		},
	})
	require.NoError(t, err)
	read, err := Read(bytes.NewReader(data))
	require.NoError(t, err)
	zipped, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	var all []byte
	for _, entry := range zipped.File {
		contents, err := fs.ReadFile(zipped, entry.Name)
		require.NoError(t, err)
		all = append(all, contents...)
	}
	return read, string(all)
}

func wide(text string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	return string(data)
}

func wider(text string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, []rune(text))
	return string(data)
}

const heapStart, stackStart address = 0x7f00_1000, 0x7f00_9000

// dumped returns a process with a page of heap and a page of stack.
func dumped(arch backtrace.Arch) (*backtrace.Process, *memory.Sparse) {
	m := new(memory.Sparse)
	process := &backtrace.Process{Source: backtrace.KernelCore, Arch: arch, Memory: m}
	for _, start := range []address{heapStart, stackStart} {
		m.Write(start, make([]byte, 0x1000))
		process.Regions = append(process.Regions, backtrace.Region{Range: backtrace.Range{Start: start, End: start + 0x1000}, Write: true})
	}
	return process, m
}

func stackReport(verdict string) *report.Report {
	frames := []report.Frame{{SP: new(stackStart)}, {SP: new(stackStart + 0x800)}}
	return &report.Report{Verdict: verdict, Threads: []report.Thread{{End: report.Complete, Frames: frames}}}
}

func TestTextThatIsReadAndNotNeededIsOverwritten(t *testing.T) {
	for _, text := range []string{"hunter2", "correct horse battery staple", "größenwahn", "пароль от сейфа", "金庫の暗証番号です", "금고의 비밀번호입니다", "κωδικός 🔑"} {
		encodings := []string{text, wide(text)}
		if !strings.ContainsFunc(text, func(r rune) bool { return r > 0x700 }) {
			encodings = append(encodings, wider(text))
		}
		for _, encoded := range encodings {
			for _, arch := range []backtrace.Arch{backtrace.X64, backtrace.ARM} {
				process, m := dumped(arch)
				// It is read whole, as by a scan; only at its end, as a record's neighbour; and not at all, in a margin.
				places := []address{stackStart + 0x104, heapStart + 0x104, heapStart + 0x404, heapStart + 0x804, stackStart + 0x404}
				for _, at := range places {
					m.Write(at, []byte(encoded))
				}
				m.WriteWords(arch, stackStart+0x1f0, heapStart)
				read, _ := redacted(t, process, callstack.Sources{}, Circumstances{}, func(p *backtrace.Process, _ callstack.Sources) *report.Report {
					bytesAt(p.Memory, stackStart+0x100, 0x100)
					bytesAt(p.Memory, heapStart+0x100, 0x100)
					bytesAt(p.Memory, places[2].Add(int64(len(encoded)-4)), 8)
					bytesAt(p.Memory, heapStart+0x8f0, 8)
					return stackReport("")
				})
				kept := read.Crash.Processes[0].Memory
				for _, at := range places {
					for i := range len(encoded) {
						assert.Contains(t, []string{"", "*"}, bytesAt(kept, at.Add(int64(i)), 1), "byte %d of %q at %v on %s", i, encoded, at, arch)
					}
				}
				pointer, err := memory.Word(kept, arch, stackStart+0x1f0)
				require.NoError(t, err)
				assert.Equal(t, heapStart, pointer)
				assert.Len(t, bytesAt(kept, stackStart+0x100, 0x100), 0x100, "a scan finds no hole")
			}
		}
	}
}

func TestOnlyPointersAndSmallNumbersStayOnAStack(t *testing.T) {
	process, m := dumped(backtrace.X64)
	m.Write(stackStart, []byte("4711\x00\x00\x00\x00"+"\x9c\xe1\x07\x55\xf0\x12\x88\x41"+"\x07\x00\x00\x00\xff\xff\xff\xff"))
	read, _ := redacted(t, process, callstack.Sources{}, Circumstances{}, func(p *backtrace.Process, _ callstack.Sources) *report.Report {
		bytesAt(p.Memory, stackStart, 24)
		return stackReport("")
	})
	assert.Equal(t, strings.Repeat("*", 16)+"\x07\x00\x00\x00\xff\xff\xff\xff", bytesAt(read.Crash.Processes[0].Memory, stackStart, 24))
}

func TestWhatTheReportNeedsStaysWithoutItsNeighbours(t *testing.T) {
	process, m := dumped(backtrace.X64)
	m.Write(heapStart, []byte("SIGNATUR"+"a private neighbour"))
	m.Write(heapStart+0x100, []byte("Shop.Ledger"))
	read, all := redacted(t, process, callstack.Sources{}, Circumstances{}, func(p *backtrace.Process, _ callstack.Sources) *report.Report {
		if !strings.HasPrefix(bytesAt(p.Memory, heapStart, 64), "SIGNATUR") {
			return stackReport("unknown")
		}
		return stackReport("in " + bytesAt(p.Memory, heapStart+0x100, len("Shop.Ledger")))
	})
	assert.Equal(t, "SIGNATUR****", bytesAt(read.Crash.Processes[0].Memory, heapStart, 12))
	assert.Contains(t, all, "in Shop.Ledger")
	assert.NotContains(t, all, "neighbour")
}

func TestArgumentsAreNeverRead(t *testing.T) {
	process, m := dumped(backtrace.X64)
	m.Write(stackStart+0x10, []byte("pin"))
	process.Command, process.Arguments = "app pin", backtrace.Range{Start: stackStart + 0x10, End: stackStart + 0x20}
	_, all := redacted(t, process, callstack.Sources{}, Circumstances{}, func(p *backtrace.Process, _ callstack.Sources) *report.Report {
		assert.LessOrEqual(t, len(bytesAt(p.Memory, stackStart, 64)), 0x10)
		assert.Empty(t, memory.Answer(p.Memory, memory.Question{}, func(m backtrace.Memory) string { return bytesAt(m, stackStart+0x10, 3) }))
		return &report.Report{Command: p.Command}
	})
	assert.NotContains(t, all, "app pin")
}

func TestAnswersStandInForBytes(t *testing.T) {
	type record struct {
		Shown, Unshown string
		Count          uint64
	}
	const message = "Login failed; Password=hunter2"
	process, m := dumped(backtrace.X64)
	m.Write(heapStart, []byte(message))
	ask := func(m backtrace.Memory, kind string) record {
		return memory.Answer(m, memory.Question{Kind: kind, At: heapStart}, func(m backtrace.Memory) record {
			return record{bytesAt(m, heapStart, len(message)), "a handled one", 1<<63 + 1}
		})
	}
	read, all := redacted(t, process, callstack.Sources{}, Circumstances{}, func(p *backtrace.Process, _ callstack.Sources) *report.Report {
		return &report.Report{Verdict: ask(p.Memory, "record").Shown}
	})
	kept := read.Crash.Processes[0].Memory
	assert.Equal(t, record{Shown: "Login failed; Password=<redacted>", Count: 1<<63 + 1}, ask(kept, "record"))
	assert.Empty(t, ask(kept, "a later version's").Shown)
	assert.NotContains(t, all, "hunter2")
}

func TestPathsAreKeptOnlyIfShown(t *testing.T) {
	process := &backtrace.Process{Modules: []*backtrace.Module{{Path: "/home/ada/a.so"}, {Path: "/srv/payroll/b.so"}, {Path: "/srv/diary.db"}}}
	source := fakeSources{image: backtrace.Image{Status: backtrace.Missing, Path: "/srv/root/a.so", Reason: "mkdir /srv/.cache failed"}}
	circumstances := Circumstances{CutShort: []string{"/srv/core.zst"}, FetchFailures: []fetch.Failure{{Reason: "mkdir /srv/.cache failed"}}}
	read, all := redacted(t, process, callstack.Sources{Images: source}, circumstances, func(p *backtrace.Process, s callstack.Sources) *report.Report {
		s.Images.Image(p.Modules[0])
		return &report.Report{Modules: []report.Module{{Path: p.Modules[0].Path}}}
	})
	assert.NotRegexp(t, "/home|/srv|diary", all)
	assert.Equal(t, []string{"~/a.so", "b.so", ""}, each(read.Crash.Processes[0].Modules, func(m *backtrace.Module) string { return m.Path }))
}

func TestBinariesLoseHomeDirectoriesAndCredentials(t *testing.T) {
	contents := "RSDS\x00/home/adalove/obj/Shop.pdb\x00" + "\x04home\x03eve" + "\x07adalove\x03src" + "\x00Shop.Ledger\x00\x01" + wide("Password=hunter2") + "\x00\x00"
	margin := "\x00a literal that nobody read\x00"
	source := fakeSources{image: backtrace.Image{Status: backtrace.Verified, File: strings.NewReader(contents + margin)}}
	var got string
	_, all := redacted(t, &backtrace.Process{Modules: []*backtrace.Module{{}}}, callstack.Sources{Images: source}, Circumstances{}, func(p *backtrace.Process, s callstack.Sources) *report.Report {
		got = bytesAt(fileMemory{s.Images.Image(p.Modules[0]).File}, 0, len(contents))
		return &report.Report{Verdict: "/home/adalove/src/Ledger.cs"}
	})
	assert.Regexp(t, `^RSDS\x00\*+/obj/Shop\.pdb\x00\x04home\x03\*\*\*\x07\*{7}\x03src\x00Shop\.Ledger\x00\x01P[^*]+=\x00\*{14}\x00\x00$`, got)
	assert.NotContains(t, all, "literal")
}

func TestSearchMakesEveryOmissionThatItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		needed := rapid.SliceOf(rapid.Bool()).Draw(t, "needed")
		kept := slices.Repeat([]bool{true}, len(needed))
		var all []omission
		for i := range needed {
			all = append(all, func(omitted bool) { kept[i] = !omitted })
		}
		s := search{isUnchanged: func() (bool, error) {
			for i := range needed {
				if needed[i] && !kept[i] {
					return false, nil
				}
			}
			return true, nil
		}}
		require.NoError(t, s.omit(all, false))
		require.True(t, slices.Equal(needed, kept))
	})
	s := search{isUnchanged: func() (bool, error) { return false, nil }}
	assert.ErrorContains(t, s.omit(slices.Repeat([]omission{func(bool) {}}, maxReplays), false), "limit of 2000 tries")
}
