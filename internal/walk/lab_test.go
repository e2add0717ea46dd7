package walk

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/backtrace/paste"
	"github.com/stackstitch/stackstitch/internal/machine/memory"
	"github.com/stackstitch/stackstitch/internal/symbols"
)

// The test process: a library, a page of generated code and a stack.
const (
	library   backtrace.Address = 0x7f0000000000
	generated backtrace.Address = 0x7e0000000000
	stackTop  backtrace.Address = 0x7ffc00000000

	// Return addresses in the library. hidden pushes rbx; the others make room for one word.
	inHidden = library + 0x339
	inDecode = library + 0x363
	inTwice  = library + 0x379
)

// files is Images by module name.
type files map[string][]byte

func (f files) Image(m *backtrace.Module) backtrace.Image {
	if data, found := f[m.Name()]; found {
		return backtrace.Image{File: bytes.NewReader(data), Status: backtrace.Verified}
	}
	return backtrace.Image{Status: backtrace.Missing}
}

func (f files) Companion(_ *backtrace.Module, want backtrace.Companion) backtrace.File {
	if data, found := f[want.Name]; found {
		return bytes.NewReader(data)
	}
	return nil
}

func fixtures(t *testing.T) files {
	t.Helper()
	found := files{}
	for name, path := range map[string]string{
		"libcodec.so": "../machine/elffile/testdata/x64.elf",
		"Crasher.dll": "../../testdata/assemblies/r2r/Crasher.dll",
		"Crasher.pdb": "../../testdata/assemblies/il/Crasher.pdb",
	} {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		found[name] = data
	}
	return found
}

// lab is a core under construction.
type lab struct {
	arch    backtrace.Arch
	memory  memory.Sparse
	images  files
	process backtrace.Process
}

func newLab(t *testing.T, arch backtrace.Arch) *lab {
	t.Helper()
	l := &lab{arch: arch, images: fixtures(t)}
	code := backtrace.Range{Start: library, End: library + 0x1000}
	l.process = backtrace.Process{
		Source: backtrace.KernelCore, Arch: arch, Memory: &l.memory,
		Entry:   generated + 0xf00,
		Modules: []*backtrace.Module{{Path: "/lib/libcodec.so", Base: library, Mappings: []backtrace.Mapping{{Range: code}}}},
		Regions: []backtrace.Region{
			{Range: backtrace.Range{Start: generated, End: generated + 0x1000}, Read: true, Execute: true},
			{Range: code, Read: true, Execute: true},
			{Range: backtrace.Range{Start: stackTop - 0x10000, End: stackTop + 0x10000}, Read: true, Write: true},
		},
	}
	l.memory.Write(generated+0xf00, []byte{0xff, 0xd0, 0xf4}) // call rax; hlt
	return l
}

// inEntry is the return address in the x64 program's entry point.
const inEntry = generated + 0xf02

func (l *lab) stack(words ...backtrace.Address) { l.memory.WriteWords(l.arch, stackTop, words...) }

func (l *lab) walk(registers map[string]backtrace.Address) *Stack {
	thread := &backtrace.Thread{ID: 1}
	thread.Registers.Set(l.arch.SP(), stackTop)
	for name, value := range registers {
		r, _ := l.arch.RegisterNamed(name)
		thread.Registers.Set(r, value)
	}
	l.process.Threads = []*backtrace.Thread{thread}
	return NewTarget(&l.process, Sources{Images: l.images, Symbols: symbols.New(l.images)}).Walk(thread, Options{})
}

// registersOf walks a stack again, for the registers of a physical frame.
func registersOf(stack *Stack, frame int) *backtrace.Registers {
	steps, _ := newWalker(stack.Target, stack.Thread).unwind()
	return &steps[frame].registers
}

// walkPaste returns the stacks of a paste, before any are merged.
func walkPaste(t *testing.T, text string, images files) []*Stack {
	t.Helper()
	crash, err := paste.Read(strings.NewReader(text), paste.Options{})
	require.NoError(t, err)
	var stacks []*Stack
	for _, process := range crash.Processes {
		target := NewTarget(process, Sources{Images: images, Symbols: symbols.New(images)})
		for _, thread := range process.Threads {
			stacks = append(stacks, target.Walk(thread, Options{}))
		}
	}
	return stacks
}

// outline gives each physical frame as its name, or else its kind, and what found it.
func outline(stack *Stack) []string {
	var lines []string
	for _, frame := range stack.Frames {
		if name := frame.Function; !frame.Inlined {
			if name == "" {
				name = "<" + string(frame.Kind) + ">"
			}
			lines = append(lines, fmt.Sprint(name, " by ", frame.FoundBy))
		}
	}
	return lines
}
