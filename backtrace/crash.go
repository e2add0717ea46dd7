// Package backtrace is the model that every input is read into. A core file is a Crash that knows much
// memory, and a pasted backtrace is one that knows little.
package backtrace

import "time"

// Crash is all that the inputs say of one failure.
type Crash struct {
	Processes []*Process
	// Events are what the lines outside any stack say, in the order in which they were printed.
	Events []Event
	// RunTogether is a line of the input that seems to be several whose breaks were lost, or 0.
	RunTogether int
	// OmittedCrashes counts the earlier crashes of a log that the reader did not keep, because it tells of too many
	// different ones. The repeats of a crash that was kept are in its Occurrences instead.
	OmittedCrashes int
	// OmittedExceptions counts likewise the exceptions that a process survived.
	OmittedExceptions int
}

// Process is one address space. Stacks share a Process only where the input shows that they do.
type Process struct {
	Source Source
	// Dumped is when a dump's file was last written, so no earlier than the crash. It is zero where that is unknown.
	Dumped time.Time
	Arch   Arch
	PID    int
	// Command is the command line, as far as the input has it.
	Command string
	// Entry is the program's entry point, or 0.
	Entry   Address
	Signal  *Signal
	Threads []*Thread
	Modules []*Module
	// Regions are the mapped parts of the address space that the input tells of, ascending.
	Regions []Region
	// Memory is nil when the input holds no memory at all.
	Memory Memory
	// PointerAuthMask has the bits of a return address that hold an ARM64 signature.
	PointerAuthMask Address
	// Arguments covers the argument and environment strings at the top of the first stack.
	Arguments Range
	// MissingBytes is how much shorter a core file is than its headers say.
	MissingBytes int64
	// Damage says, as a clause, why some notes of a core could not be read, so that threads or modules may be lost.
	Damage string
	// Listings are the pasted disassemblies.
	Listings []Listing
}

// Region is a range of mapped addresses and what may be done with them.
type Region struct {
	Range
	Read, Write, Execute bool
}

// Signal is what a siginfo_t holds, as far as the input gives it.
type Signal struct {
	// Name is as in signal.h: "SIGSEGV".
	Name string
	// Code is si_code: positive when the kernel raised the signal, otherwise a process sent it.
	Code *int
	// Address is the address that faulted.
	Address *Address
	// Sender is the process that sent the signal.
	Sender *int
	// Access is "read", "write" or "execute", where a kernel log line tells.
	Access string
}

// The values of Signal.Code that are told apart. Each but the last means something else with another signal.
const (
	NotMapped     = 1   // SEGV_MAPERR
	NotPermitted  = 2   // SEGV_ACCERR
	Misaligned    = 1   // BUS_ADRALN
	PastFileEnd   = 2   // BUS_ADRERR
	DivideByZero  = 1   // FPE_INTDIV
	IllegalOpcode = 2   // ILL_ILLOPN
	SentByKernel  = 128 // SI_KERNEL: on x64 a general protection fault, which has no address
)

// Thread is one stack: registers to unwind from, rows as they were pasted, or both.
type Thread struct {
	// ID is the kernel's thread id, or 0.
	ID      int
	Name    string
	Crashed bool
	Signal  *Signal
	// WaitsForChild is set when a core's registers have the number of the system call that waits for a child process.
	WaitsForChild bool
	// Registers belong to the innermost frame.
	Registers Registers
	// Pasted is nil for a thread of a core.
	Pasted *PastedStack
}

// ThreadRole says what the runtime uses one of its own threads for.
type ThreadRole string

// The roles.
const (
	FinalizerThread         ThreadRole = "finalizer"
	TieredCompilationThread ThreadRole = "tiered compilation"
)
