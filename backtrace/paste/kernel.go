package paste

import (
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/text/anyof"
	"github.com/stackstitch/stackstitch/internal/text/lazyregexp"
)

// This file reads what the kernel logs of a process's fault. Each fault is a process with one frame.

func init() {
	register(dialect{rank: distinct, start: startKernel, marks: []string{
		"segfault at ", "] trap ", "] general protection", "Alignment trap", "Unhandled fault", ": unhandled ", "unexpected fatal signal", "Comm: ",
		"Call Trace:", "Call trace:", "RIP: 0033:",
	}})
}

const kernelMapping = `(?: in (.+?) ?\[(?:([0-9a-f]+),)?([0-9a-f]+)\+([0-9a-f]+)\])?`

var (
	kernelSegfault = lazyregexp.Guarded("segfault at ", `(?:([^\[\]:]{1,16})\[(\d+)\]: )?segfault at ([0-9a-f]+) [re]?ip ([0-9a-f]+) [re]?sp ([0-9a-f]+) error ([0-9a-f]+)`+kernelMapping)
	kernelTrap     = lazyregexp.Guarded(" ip:", `(?:traps: )?([^\[\]:]{1,16})\[(\d+)\] (?:trap )?([a-zA-Z0-9 ]+) ip:([0-9a-f]+) sp:([0-9a-f]+) error:([0-9a-f]+)`+kernelMapping)
	kernelARMFault = lazyregexp.Guarded(": unhandled ", `([^\[\]:]{1,16})(?:\[(\d+)\])?: unhandled (.*?(?:fault|exception|signal \d+).*?)`+kernelMapping+`$`)
	kernelAt       = lazyregexp.New(`\((\d+)\) at (0x[0-9a-f]+)|signal (\d+) code 0x[0-9a-f]+ at (0x[0-9a-f]+)`)
	kernelAlign    = lazyregexp.Guarded("Alignment trap", `at \[<([0-9a-f]+)>\]|trap: (.*) \((\d+)\) PC=(0x[0-9a-f]+) .*Address=(0x[0-9a-f]+)`)
	kernelData     = lazyregexp.Guarded("Unhandled fault: ", `Unhandled fault: (.*) at (0x[0-9a-f]+)`)
	kernelFatal    = lazyregexp.Guarded("unexpected fatal signal", `fatal signal (\d+)`)
	kernelTask     = lazyregexp.Guarded(" Comm: ", `PID: (\d+) Comm: (.*?) (?:Not t|T)ainted`)
	kernelChopped  = lazyregexp.Guarded(" in ", ` error[ :][0-9a-f]+ in ([^\[]+)\[[^\]]*$`)
	kernelRIP      = lazyregexp.Guarded("RIP: 0033:", `RIP: 0033:(?:0x|\[<)([0-9a-f]+)`)
)

type kernelReader struct {
	*parser
	// fault is the one that the lines after it add to.
	fault *stack
	// inKernel is set in the kernel's own stack, as it prints for an out-of-memory kill.
	inKernel bool
}

func startKernel(p *parser) func(line) bool { return (&kernelReader{parser: p}).read }

func (r *kernelReader) read(l line) bool {
	if r.skipped > attention || r.open != r.fault {
		r.fault = nil
	}
	if r.readX86(l) || r.readARM(l) {
		r.died(l, nil)
		r.inKernel = false
		return true
	}
	if strings.EqualFold(l.body, "Call Trace:") {
		r.fault, r.inKernel = nil, true
		return true
	}
	if r.inKernel {
		return false
	}
	if m := kernelTask(l.body); m != nil && r.fault != nil {
		r.fault.ID, r.fault.Name = integer(m[1]), strings.TrimSpace(m[2])
		return true
	}
	if code, ok := strings.CutPrefix(l.body, "Code: "); ok && r.fault != nil {
		r.readCode(code)
		return true
	}
	values := registerPairs(l.body, true)
	if m := kernelRIP(l.body); m != nil {
		values = namedValues{}
		values["rip"], _ = hexValue(m[1])
	} else if pc, ok := strings.CutPrefix(l.body, "PC is at 0x"); ok && address(pc) != nil {
		values = namedValues{"pc": *address(pc)}
	} else if pc, ok := strings.CutPrefix(l.body, "EIP: 0x"); ok && address(pc) != nil {
		values = namedValues{"eip": *address(pc)}
	}
	pc := values.first("pc", "rip", "epc", "eip")
	if len(values) == 0 || r.fault == nil && pc == nil {
		return false
	}
	if r.fault == nil {
		r.begin(l, "", "", nil)
	}
	r.fault.addRegisters(values)
	r.setPC(pc, l)
	return true
}

func (r *kernelReader) begin(l line, name, id string, signal *backtrace.Signal) {
	r.fault = r.newTrace(backtrace.KernelLog, nil, l)
	r.fault.Name, r.fault.ID = strings.TrimSpace(name), integer(id)
	r.fault.crash(signal)
}

func (r *kernelReader) setPC(pc *backtrace.Address, l line) {
	if pc == nil || len(r.fault.Pasted.Frames) > 0 {
		return
	}
	frame := backtrace.Frame{PC: pc}
	if modules := r.fault.process.modules; len(modules) > 0 && modules[0].Mappings[0].Contains(*pc) {
		mapping := modules[0].Mappings[0]
		if frame.Module = modules[0].Path; mapping.FileOffset == 0 {
			frame.ModuleOffset = new(backtrace.Offset(*pc - mapping.Start))
		}
	}
	r.add(r.fault, frame, l)
}

// addMapped records "name[offset,start+size]". The offset, which older kernels leave out, is that of the pc in the file.
func (r *kernelReader) addMapped(m []string, pc *backtrace.Address) {
	name, inFile, start, size := m[0], address(m[1]), address(m[2]), address(m[3])
	if start == nil || size == nil {
		return
	}
	mapping := backtrace.Mapping{Range: backtrace.Range{Start: *start, End: *start + *size}, FileOffset: unknownOffset}
	if inFile != nil && pc != nil && mapping.Contains(*pc) && *inFile >= *pc-*start && *inFile < 1<<62 {
		mapping.FileOffset = int64(*inFile - (*pc - *start))
	}
	r.addModule(r.fault.process, &backtrace.Module{Path: name, Mappings: []backtrace.Mapping{mapping}})
}

func (r *kernelReader) readX86(l line) bool {
	var signal *backtrace.Signal
	m := kernelSegfault(l.body)
	if m != nil {
		signal = pageFault(m[3], m[6])
	} else if m = kernelTrap(l.body); m != nil {
		if trap, known := traps[m[3]]; known {
			signal = &backtrace.Signal{Name: trap.signal, Code: &trap.code}
		}
	}
	if m == nil || address(m[4]) == nil || address(m[5]) == nil {
		return false
	}
	pc, sp := address(m[4]), address(m[5])
	r.begin(l, m[1], m[2], signal)
	if (*pc|*sp)>>32 == 0 {
		r.fault.addRegisters(namedValues{"eip": *pc, "esp": *sp})
	} else {
		r.fault.addRegisters(namedValues{"rip": *pc, "rsp": *sp})
	}
	r.addMapped(m[7:], pc)
	r.setPC(pc, l)
	frame := r.fault.lastFrame()
	if chopped := kernelChopped(l.body); chopped != nil && frame.Module == "" && !isAnonymous(chopped[1]) {
		frame.Module, frame.Kind = chopped[1], backtrace.Native
	}
	frame.SP = sp
	return true
}

func pageFault(at, errorCode string) *backtrace.Signal {
	const present, write, fetch = 1, 2, 16
	bits, _ := hexValue(errorCode)
	signal := &backtrace.Signal{Name: "SIGSEGV", Address: address(at), Code: new(backtrace.NotMapped), Access: "read"}
	if bits&present != 0 {
		signal.Code = new(backtrace.NotPermitted)
	}
	if bits&fetch != 0 {
		signal.Access = "execute"
	} else if bits&write != 0 {
		signal.Access = "write"
	}
	return signal
}

// traps are the signals that x86's other exceptions become.
var traps = map[string]struct {
	signal string
	code   int
}{
	"general protection": {"SIGSEGV", backtrace.SentByKernel}, "general protection fault": {"SIGSEGV", backtrace.SentByKernel},
	"invalid opcode": {"SIGILL", backtrace.IllegalOpcode}, "divide error": {"SIGFPE", backtrace.DivideByZero}, "int3": {"SIGTRAP", backtrace.SentByKernel},
	"stack segment": {"SIGBUS", backtrace.SentByKernel}, "segment not present": {"SIGBUS", backtrace.SentByKernel}, "alignment check": {"SIGBUS", backtrace.Misaligned},
}

func (r *kernelReader) readARM(l line) bool {
	if m := kernelAlign(l.body); m != nil {
		r.begin(l, m[2], m[3], &backtrace.Signal{Name: "SIGBUS", Code: new(backtrace.Misaligned), Address: address(m[5])})
		r.fault.process.arch[backtrace.ARM] += certain
		r.setPC(address(m[1]+m[4]), l)
	} else if m := kernelData(l.body); m != nil {
		if r.fault == nil || r.fault.Signal == nil || r.fault.Signal.Address != nil {
			r.begin(l, "", "", &backtrace.Signal{Name: "SIGBUS"})
		}
		if r.fault.Signal.Address = address(m[2]); strings.Contains(m[1], "alignment") {
			r.fault.Signal.Code = new(backtrace.Misaligned)
		}
	} else if m := kernelARMFault(l.body); m != nil && anyof.Contains(m[3], "0x") {
		r.begin(l, m[1], m[2], armSignal(m[3]))
		r.addMapped(m[4:], nil)
	} else if m := kernelFatal(l.body); m != nil {
		if r.fault == nil || len(r.fault.registers) > 2 {
			r.begin(l, "", "", signalNumbered(m[1]))
		}
	} else {
		return false
	}
	return true
}

func armSignal(fault string) *backtrace.Signal {
	signal := &backtrace.Signal{Name: "SIGSEGV"}
	if m := kernelAt(fault); m != nil {
		if signal = signalNumbered(m[1] + m[3]); signal == nil {
			return nil
		}
		signal.Address = address(m[2] + m[4])
	}
	switch {
	case strings.Contains(fault, "alignment"):
		signal.Name, signal.Code = "SIGBUS", new(backtrace.Misaligned)
	case strings.Contains(fault, "translation fault"):
		signal.Code = new(backtrace.NotMapped)
	case strings.Contains(fault, "permission fault"):
		signal.Code = new(backtrace.NotPermitted)
	}
	return signal
}

// readCode reads the bytes around the pc. The one at the pc is in angle brackets, or on ARM the word in parentheses.
func (r *kernelReader) readCode(text string) {
	frame := r.fault.lastFrame()
	if frame == nil {
		return
	}
	var code []byte
	before := -1
	for field := range strings.FieldsSeq(text) {
		digits := strings.Trim(field, "<>()")
		value, err := strconv.ParseUint(digits, 16, 32)
		if err != nil || len(digits)%2 != 0 {
			break
		}
		if digits != field {
			before = len(code)
		}
		for i := range len(digits) / 2 {
			code = append(code, byte(value>>(8*i)))
		}
	}
	if before >= 0 {
		r.addMemory(r.fault.process, memoryRun{start: frame.PC.Add(int64(-before)), bytes: code})
	}
}
