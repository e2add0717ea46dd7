package pack

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/stackstitch/stackstitch/annotate/internal/callstack"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
	"github.com/stackstitch/stackstitch/internal/source/perfmap"
)

// fill gives every exported field a value of its own, so that one which is added to the model and not to the
// schema is noticed.
func fill(v reflect.Value, next *int, depth int) {
	*next++
	switch {
	case depth > 12 || !v.CanSet():
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next, depth+1)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), next, depth+1)
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, next, depth+1)
		}
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("text", *next))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(*next))
	case v.CanUint():
		v.SetUint(uint64(*next))
	}
}

func filled[T any]() T {
	var value T
	fill(reflect.ValueOf(&value).Elem(), new(0), 0)
	return value
}

// fakeSources has one answer to every question.
type fakeSources struct {
	image   backtrace.Image
	symbols []backtrace.Symbol
}

func (f fakeSources) Image(*backtrace.Module) backtrace.Image { return f.image }
func (f fakeSources) Companion(*backtrace.Module, backtrace.Companion) backtrace.File {
	return f.image.File
}
func (f fakeSources) At(*backtrace.Module, offset) []backtrace.Symbol { return f.symbols }
func (f fakeSources) Named(_ *backtrace.Module, name string) (offset, bool) {
	return 0, name == "first"
}

type fakePerfMap struct{}

func (fakePerfMap) At(a address) (perfmap.Entry, bool) { return filled[perfmap.Entry](), a == 1 }

// finish makes a pack that is not redacted.
func finish(t require.TestingT, r *Recorder, crash *backtrace.Crash, circumstances Circumstances) *Pack {
	data, err := r.Finish(Result{Report: &report.Report{}, Crash: crash, Circumstances: circumstances})
	require.NoError(t, err)
	read, err := Read(bytes.NewReader(data))
	require.NoError(t, err)
	return read
}

func TestEveryFieldOfTheModelIsStored(t *testing.T) {
	crash, circumstances := filled[backtrace.Crash](), filled[Circumstances]()
	process := crash.Processes[0]
	process.Arch = backtrace.ARM
	process.Threads[0].Registers.Set(backtrace.Status, 0x20)
	process.Threads[0].Registers.Set(0, 0)
	source := fakeSources{filled[backtrace.Image](), filled[[]backtrace.Symbol]()}
	source.image.Status = backtrace.Mismatch

	var r Recorder
	recorded := r.Record(process, callstack.Sources{Images: source, Symbols: source, PerfMap: fakePerfMap{}})
	ask := func(s callstack.Sources, m *backtrace.Module) []any {
		first, hasFirst := s.Symbols.Named(m, "first")
		_, hasOther := s.Symbols.Named(m, "other")
		entry, _ := s.PerfMap.At(1)
		_, isListed := s.PerfMap.At(2)
		return []any{s.Images.Image(m), s.Images.Companion(m, filled[backtrace.Companion]()), s.Symbols.At(m, 5), first, hasFirst, hasOther, entry, isListed}
	}
	want := ask(recorded, process.Modules[0])
	circumstances.Redacted = false
	read := finish(t, &r, &crash, circumstances)

	process.Arguments = backtrace.Range{}
	assert.Equal(t, crash, read.Crash)
	assert.Equal(t, circumstances, read.Circumstances)
	assert.Equal(t, want, ask(read.Replays[0].Sources(), read.Crash.Processes[0].Modules[0]))
}

func TestFilesRepeatTheirReads(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		contents := bytes.Repeat([]byte("0123456789abc"), rapid.IntRange(0, 200).Draw(t, "size"))
		process := &backtrace.Process{Modules: []*backtrace.Module{{Path: "a"}}}
		var r Recorder
		source := fakeSources{image: backtrace.Image{File: bytes.NewReader(contents), Status: backtrace.Verified}}
		file := r.Record(process, callstack.Sources{Images: source}).Images.Image(process.Modules[0]).File
		offsets := rapid.SliceOf(rapid.Int64Range(0, 3000)).Draw(t, "offsets")
		readAll := func(file backtrace.File) (results []string) {
			for _, at := range offsets {
				p := make([]byte, 1+at%300)
				n, err := file.ReadAt(p, at)
				results = append(results, fmt.Sprint(string(p[:n]), err))
			}
			return results
		}
		want := readAll(file)
		read := finish(t, &r, &backtrace.Crash{}, Circumstances{})
		assert.Equal(t, want, readAll(read.Replays[0].Sources().Images.Image(read.Crash.Processes[0].Modules[0]).File))
	})
}

func bytesAt(m backtrace.Memory, a address, size int) string {
	p := make([]byte, size)
	return string(p[:m.Read(a, p)])
}

func TestWideningKeepsStructureAndNoData(t *testing.T) {
	var m memory.Sparse
	m.Write(0x1000, make([]byte, 0x1000))
	m.WriteWords(backtrace.X64, 0x1100, 0x1800, 0x7_0000_0003)
	m.Write(0x1110, []byte("a string\x9c\xe1\x07\x55\xf0\x12\x88\x41"))
	process := &backtrace.Process{Arch: backtrace.X64, Memory: &m, Regions: []backtrace.Region{{Range: backtrace.Range{Start: 0x1000, End: 0x2000}, Write: true}}}
	var r Recorder
	r.Record(process, callstack.Sources{})
	bytesAt(process.Memory, 0x1180, 8)
	read := finish(t, &r, &backtrace.Crash{}, Circumstances{})

	kept := read.Crash.Processes[0].Memory
	assert.Len(t, bytesAt(kept, 0x1100, 64), 16, "the pointer and the counts, without the text")
	assert.Empty(t, bytesAt(kept, 0x1118, 8), "a key")
	assert.Len(t, bytesAt(kept, 0x1120, 0x1000), 0xe0, "up to the end of the block")
}

func TestRefusals(t *testing.T) {
	process := func(fields string) string { return `{"format": 1, "processes": [{` + fields + `}]}` }
	image := func(fields string) string { return process(`"modules": [{"path": "a", "image": {` + fields + `}}]`) }
	for _, c := range []struct{ index, data, want string }{
		{`{"format": 3, "processes": 0}`, "", "format 3, and this stackstitch reads up to format 2"},
		{`{"name": "another program's"}`, "", "not a pack"},
		{`{"format": 1`, "", "damaged: pack.json"},
		{`{"format": 1, "processes": [` + strings.Repeat("{},", maxValues/2) + `{}]}`, "", "limit of 2097152 values"},
		{process(`"regions": [{"start": "0x2", "end": "0x3"}, {"start": "0x1", "end": "0x2"}]`), "", "regions do not ascend"},
		{process(`"modules": [{"path": "a", "mappings": [{"start": "0x2", "end": "0x1"}]}]`), "", `mappings of "a" do not ascend`},
		{process(`"source": "kernel core"`), "", "names no memory"},
		{process(`"memory": "../../etc/passwd"`), "", "lacks the entry"},
		{process(`"memory": "b"`), "\x00\x05ab", "cut short"},
		{process(`"memory": "b"`), "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x02ab", "past the last address"},
		{image(`"status": "verified"`), "", `cannot be "verified"`},
		{image(`"status": "verified", "file": {"entry": "b", "size": 1}`), "\x00\x02ab", "past the end of its file"},
	} {
		var data bytes.Buffer
		zipped := zip.NewWriter(&data)
		require.NoError(t, errors.Join(addEntry(zipped, indexEntry, []byte(c.index)), addEntry(zipped, "b", []byte(c.data)), zipped.Close()))
		_, err := Read(bytes.NewReader(data.Bytes()))
		assert.ErrorContains(t, err, c.want)
	}
	_, err := decodeRuns([]byte("\x00\x01a\x01\x01b"), 1)
	assert.ErrorContains(t, err, "runs of bytes")
}

func TestLimitsOfTheZipFile(t *testing.T) {
	zipOf := func(headers ...zip.FileHeader) backtrace.File {
		var data bytes.Buffer
		w := zip.NewWriter(&data)
		for _, header := range headers {
			_, err := w.CreateRaw(&header)
			require.NoError(t, err)
		}
		require.NoError(t, w.Close())
		return bytes.NewReader(data.Bytes())
	}
	for want, file := range map[string]backtrace.File{
		"limit of 256 MiB":       zipOf(zip.FileHeader{Name: indexEntry, UncompressedSize64: 1 << 40}),
		"limit of 16384 entries": zipOf(make([]zip.FileHeader, maxEntries+1)...),
		"limit of 128 MiB":       io.NewSectionReader(strings.NewReader(""), 0, maxFileSize+1),
		"not a pack":             zipOf(zip.FileHeader{Name: "core"}),
		"damaged or cut short":   strings.NewReader("PK\x03\x04"),
	} {
		_, err := Read(file)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzRuns(f *testing.F) {
	f.Add(runs{{0x1000, []byte("abc")}, {0x1003, []byte("d")}, {1 << 63, []byte("e")}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		all, err := decodeRuns(data, maxRuns)
		if err != nil {
			return
		}
		for _, r := range all {
			require.Equal(t, string(r.data), bytesAt(all, r.start, len(r.data)))
		}
	})
}
