package debugger

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// Greeting starts what a script sends. The version of the exchange follows it.
const Greeting = "stackstitch-debugger "

const (
	version = "1"
	// maxHeader allows for some 30,000 threads.
	maxHeader = 32 << 20
	pageSize  = 4096
	// maxPages bounds the cache, to 256 MiB.
	maxPages = 1 << 16
)

var errGone = errors.New("the debugger went away")

// Session is a process that a debugger is holding still.
type Session struct {
	Process *backtrace.Process
	// Sysroot is the folder that the debugger takes for the root of the process's machine, or empty.
	Sysroot string
	// Program and Core are the files on this machine that the debugger has open, or empty.
	Program, Core string

	memory *remoteMemory
}

// Attach reads a script's greeting and header from answers. The process's memory is then read by writing to requests.
func Attach(answers *bufio.Reader, requests io.Writer) (*Session, error) {
	greeting, err := readLine(answers)
	if err != nil {
		return nil, err
	}
	if string(greeting) != Greeting+version {
		return nil, errors.New("the debugger's script is from another version; print it again with stackstitch init")
	}
	text, err := readLine(answers)
	if err != nil {
		return nil, err
	}
	var h header
	if err := json.Unmarshal(text, &h); err != nil {
		return nil, fmt.Errorf("the debugger's description of the process cannot be read: %w", err)
	}
	s := &Session{
		Sysroot: h.Sysroot, Program: h.Program, Core: h.Core,
		memory: &remoteMemory{answers: answers, requests: requests, pages: map[backtrace.Address][]byte{}},
	}
	if s.Process, err = h.process(s.memory); err != nil {
		return nil, err
	}
	return s, nil
}

func readLine(r *bufio.Reader) ([]byte, error) {
	var line []byte
	for len(line) <= maxHeader {
		part, err := r.ReadSlice('\n')
		switch line = append(line, part...); {
		case err == nil:
			return line[:len(line)-1], nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, errGone
		}
	}
	return nil, fmt.Errorf("the debugger's description of the process is longer than the limit of %d MiB", maxHeader>>20)
}

// Adopt takes from the notes of the debugger's core what it does not pass on: lldb reads no list of mapped files,
// so knows of no assembly, and gdb turns down createdump's. It does nothing if the core is of another process.
func (s *Session) Adopt(dumped *backtrace.Process) {
	p := s.Process
	byID := map[int]*backtrace.Thread{}
	for _, thread := range dumped.Threads {
		byID[thread.ID] = thread
	}
	if dumped.Arch != p.Arch || slices.ContainsFunc(p.Threads, func(t *backtrace.Thread) bool { return byID[t.ID] == nil }) {
		return
	}
	p.Modules, p.Regions, p.Entry, p.Arguments = dumped.Modules, dumped.Regions, dumped.Entry, dumped.Arguments
	p.Signal, p.PointerAuthMask, p.MissingBytes = dumped.Signal, dumped.PointerAuthMask, dumped.MissingBytes
	for _, thread := range p.Threads {
		thread.Crashed, thread.Signal = byID[thread.ID].Crashed, byID[thread.ID].Signal
	}
	s.memory.distrustZeros(p)
}

// Err returns why the debugger stopped answering. From then on memory was taken to be absent.
func (s *Session) Err() error {
	s.memory.mutex.Lock()
	defer s.memory.mutex.Unlock()
	return s.memory.failure
}

// remoteMemory asks for one page at a time, and for each once.
type remoteMemory struct {
	mutex    sync.Mutex
	answers  io.Reader
	requests io.Writer
	// pages has the leading bytes of each page that the debugger could read.
	pages   map[backtrace.Address][]byte
	failure error
	// isConstant may be nil.
	isConstant func(backtrace.Address) bool
}

// distrustZeros makes blank pages of read-only files absent, so that they come from the images. A core that gcore
// wrote has zeros where it failed to read.
func (m *remoteMemory) distrustZeros(process *backtrace.Process) {
	files := memory.IndexModules(process.Modules)
	m.isConstant = func(a backtrace.Address) bool {
		region, isMapped := backtrace.Find(process.Regions, a)
		return isMapped && !region.Write && files.At(a) != nil
	}
}

// Read implements backtrace.Memory.
func (m *remoteMemory) Read(a backtrace.Address, p []byte) int {
	return memory.Gather(a, p, func(a backtrace.Address, p []byte) int {
		page := m.page(a - a%pageSize)
		return copy(p, page[min(int(a%pageSize), len(page)):])
	})
}

func (m *remoteMemory) page(start backtrace.Address) []byte {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	page, cached := m.pages[start]
	if cached || m.failure != nil {
		return page
	}
	page, m.failure = m.request(start)
	if m.isConstant != nil && m.isConstant(start) && bytes.Count(page, []byte{0}) == len(page) {
		page = nil
	}
	if len(m.pages) == maxPages {
		clear(m.pages)
	}
	m.pages[start] = page
	return page
}

func (m *remoteMemory) request(start backtrace.Address) ([]byte, error) {
	if _, err := fmt.Fprintf(m.requests, "%x %x\n", uint64(start), pageSize); err != nil {
		return nil, errGone
	}
	var length uint32
	if binary.Read(m.answers, binary.LittleEndian, &length) != nil {
		return nil, errGone
	}
	if length > pageSize {
		return nil, fmt.Errorf("the debugger answered a request for %d bytes with %d", pageSize, length)
	}
	page := make([]byte, length)
	if _, err := io.ReadFull(m.answers, page); err != nil {
		return nil, errGone
	}
	return page, nil
}
