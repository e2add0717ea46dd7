// Package live reads a running Linux process. It writes nothing to it, and stops its threads only between Stop and Resume.
package live

import (
	"cmp"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
	"github.com/stackstitch/stackstitch/internal/process/loaded"
)

// maxCommand bounds what is kept of the command line.
const maxCommand = 1024

var errEnded = errors.New("it has ended")

// Process is a running process. Its threads have the ids that they have inside its container, as in a core.
type Process struct {
	*backtrace.Process
	// Root is the folder in which its files lie, or "" if they are where ours are.
	Root string

	pid int
	// folder is that of a thread in /proc. The first thread's has no memory once that thread has ended.
	folder string
	// chroot starts the paths of its files as /proc spells them, and not as it does.
	chroot    string
	name      string
	registers abi.KernelRegisters
	file      *os.File
	memory    *pages
	tasks     map[int]backtrace.Thread

	resume func() time.Duration
	paused time.Duration
}

// Open reads a process's threads, for which it stops them for a moment. Its memory is read on demand, and changes
// until Stop is called.
func Open(ctx context.Context, pid int) (*Process, error) {
	p := &Process{Process: &backtrace.Process{Source: backtrace.RunningProcess}, pid: pid, tasks: map[int]backtrace.Thread{}}
	err := p.open()
	if err == nil {
		err = p.stopThreads(ctx)
		p.Resume()
	}
	if err == nil {
		err = p.readMappings()
	}
	if err != nil {
		p.Close()
		return nil, p.explain(err)
	}
	return p, nil
}

func (p *Process) open() error {
	own := readStatus(fmt.Sprint("/proc/", p.pid))
	switch leader := own.number("Tgid"); {
	case runtime.GOOS != "linux":
		return errors.New("a running process can be read only on Linux")
	case own == "":
		return errors.New("there is no such process, or /proc hides it; from outside a container, give the id that ps shows there")
	case leader != p.pid:
		return fmt.Errorf("this is a thread of process %d; give that id", leader)
	case p.pid == os.Getpid():
		return errors.New("a process cannot read itself")
	}
	ids, _ := threadIDs(p.pid)
	first := slices.IndexFunc(ids, func(id int) bool { return !readStatus(taskFolder(p.pid, id)).hasEnded() })
	if first < 0 {
		return errEnded
	}
	p.folder, p.PID, p.name = taskFolder(p.pid, ids[first]), cmp.Or(own.number("NSpid"), p.pid), readLine(fmt.Sprint("/proc/", p.pid, "/comm"))
	command := strings.ReplaceAll(readLine(p.folder+"/cmdline"), "\x00", " ")
	if command == "" && own.words("VmSize")[0] == "" && first == 0 {
		return errors.New("it is part of the kernel, and has no memory of its own")
	}
	p.Command = strings.ToValidUTF8(strings.TrimSpace(command[:min(len(command), maxCommand)]), "\ufffd")
	var err error
	if p.file, err = os.Open(p.folder + "/mem"); err != nil {
		return err
	}
	p.memory = &pages{file: p.file}
	p.Memory = p.memory
	if !isSame(p.folder+"/root", "/") || !isSame(p.folder+"/ns/mnt", "/proc/self/ns/mnt") {
		chroot, _ := os.Readlink(p.folder + "/root")
		p.Root, p.chroot = p.folder+"/root", strings.TrimSuffix(chroot, "/")
	}
	return p.readMachine()
}

func (p *Process) readMachine() error {
	program, err := os.Open(p.folder + "/exe")
	if err != nil {
		return err
	}
	defer program.Close()
	const machineField = 18
	var header [machineField + 2]byte
	if _, err := program.ReadAt(header[:], 0); err != nil {
		return err
	}
	var known bool
	machine := elf.Machine(binary.LittleEndian.Uint16(header[machineField:]))
	if p.registers, known = abi.KernelRegistersOf(machine, 4*int(header[elf.EI_CLASS])); !known {
		return fmt.Errorf("its processor is %s; only x64, x86, ARM32 and ARM64 processes can be read", strings.TrimPrefix(machine.String(), "EM_"))
	}
	p.Arch = p.registers.Arch
	return nil
}

// Stop stops every thread, and reads the threads and mappings again. Nothing may be reading the process meanwhile.
// The threads go on at Resume or Close, when ctx is done, or when this program ends in any way.
func (p *Process) Stop(ctx context.Context) error {
	err := p.stopThreads(ctx)
	if err == nil {
		err = p.readMappings()
	}
	if err != nil {
		p.Resume()
		return p.explain(err)
	}
	return nil
}

// Resume lets the threads go on, if they are stopped.
func (p *Process) Resume() {
	if p.resume != nil {
		p.paused, p.resume = p.paused+p.resume(), nil
	}
}

// Paused returns how long the threads were stopped in all.
func (p *Process) Paused() time.Duration { return p.paused }

// Err reports that the process was killed while it was stopped, and so may not have been read whole.
func (p *Process) Err() error {
	if p.resume != nil && readStatus(p.folder).hasEnded() {
		return p.explain(errEnded)
	}
	return nil
}

// Close resumes the process and releases its memory.
func (p *Process) Close() error {
	if p.Resume(); p.file == nil {
		return nil
	}
	return p.file.Close()
}

// stoppedThread is what tracing tells of a thread.
type stoppedThread struct {
	id int
	// registers is the kernel's register set. It is nil if the thread did not stop.
	registers       []byte
	pointerAuthMask backtrace.Address
}

func (p *Process) stopThreads(ctx context.Context) error {
	stopped, resume, err := stop(ctx, p.pid)
	if p.resume = resume; err != nil {
		return err
	}
	p.Threads = nil
	for _, s := range stopped {
		thread := p.task(s.id)
		if s.registers != nil {
			thread.Registers, thread.WaitsForChild = p.registers.Read(cursor.Over(s.registers))
		} else {
			thread.Registers = p.registersInKernel(s.id)
		}
		p.Threads, p.PointerAuthMask = append(p.Threads, &thread), p.PointerAuthMask|s.pointerAuthMask
	}
	return nil
}

// task returns a thread's id and name. A thread that nobody named has the name of its process.
func (p *Process) task(id int) backtrace.Thread {
	thread, known := p.tasks[id]
	if !known {
		folder := taskFolder(p.pid, id)
		if thread.ID = cmp.Or(readStatus(folder).number("NSpid"), id); readLine(folder+"/comm") != p.name {
			thread.Name = strings.ToValidUTF8(readLine(folder+"/comm"), "\ufffd")
		}
		p.tasks[id] = thread
	}
	return thread
}

// registersInKernel returns the two registers that /proc has of a thread that sleeps and cannot be interrupted.
func (p *Process) registersInKernel(id int) (registers backtrace.Registers) {
	words := strings.Fields(readLine(taskFolder(p.pid, id) + "/syscall"))
	var sp, pc backtrace.Address
	if n := len(words); n >= 3 && sp.UnmarshalText([]byte(words[n-2])) == nil && pc.UnmarshalText([]byte(words[n-1])) == nil {
		registers.Set(p.Arch.SP(), sp)
		registers.Set(p.Arch.PC(), pc)
	}
	return registers
}

func (p *Process) readMappings() error {
	text, err := os.ReadFile(p.folder + "/maps")
	if err != nil || len(text) == 0 {
		return cmp.Or(err, errEnded)
	}
	var files []loaded.Mapping
	var readable []backtrace.Range
	var vdso backtrace.Range
	p.Regions = nil
	for row := range parseMaps(string(text)) {
		if path, isInside := strings.CutPrefix(row.Path, p.chroot+"/"); isInside {
			row.Path = "/" + path
		} else if row.Path == backtrace.VDSOPath {
			vdso = row.Range
		}
		if p.Regions, files = append(p.Regions, row.region()), append(files, row.Mapping); row.region().Read && !row.isDevice() {
			readable = append(readable, row.Range)
		}
	}
	p.memory.reset(readable)
	modules := loaded.Modules(p.memory, files)
	if vdso.End != 0 {
		modules = append(modules, loaded.VDSO(p.memory, vdso))
	}
	// What has been found out about a module goes by its pointer.
	for i, m := range modules {
		if known := slices.IndexFunc(p.Modules, func(old *backtrace.Module) bool {
			return old.Base == m.Base && old.Path == m.Path && old.ID == m.ID && slices.Equal(old.Mappings, m.Mappings)
		}); known >= 0 {
			modules[i] = p.Modules[known]
		}
	}
	p.Modules = modules
	data, err := os.ReadFile(p.folder + "/auxv")
	auxv := loaded.ReadAuxVector(cursor.Over(data), p.Arch, int64(len(data)))
	p.Entry, p.Arguments = auxv[loaded.AtEntry], loaded.Arguments(p.memory, auxv[loaded.AtRandom], auxv[loaded.AtExecFn])
	return err
}

// explain gives an error the process's id, and the remedy if there is one.
func (p *Process) explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = errEnded
	}
	err = refusal(err, readStatus(p.folder), readStatus("/proc/self"), readLine("/proc/sys/kernel/yama/ptrace_scope"))
	return fmt.Errorf("process %d: %w", p.pid, err)
}

func taskFolder(pid, id int) string { return fmt.Sprintf("/proc/%d/task/%d", pid, id) }

// threadIDs returns the first thread's id first, and the others in order.
func threadIDs(pid int) ([]int, error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	var ids []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	first := max(slices.Index(ids, pid), 0)
	return slices.Concat(ids[first:], ids[:first]), err
}

// readLine returns "" for a file that cannot be read, as those of a thread that has ended cannot.
func readLine(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSuffix(string(text), "\n")
}

func readStatus(folder string) status { return status(readLine(folder + "/status")) }

func isSame(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
