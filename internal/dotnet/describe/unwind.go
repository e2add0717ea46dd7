package describe

import (
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/gcinfo"
	"github.com/stackstitch/stackstitch/internal/dotnet/unwindinfo"
)

// UnwindDescription is the unwind record of a runtime function. On x86, which has none, it is the layout of
// the frame that the GC info gives.
type UnwindDescription struct {
	Version    int              `json:"version"`
	Flags      []string         `json:"flags,omitempty"`
	PrologSize backtrace.Offset `json:"prolog_size"`
	// FrameRegister points FrameOffset bytes above the SP that it was set from.
	FrameRegister string           `json:"frame_register,omitempty"`
	FrameOffset   backtrace.Offset `json:"frame_offset,omitempty"`
	// Codes undo the prolog, last instruction first.
	Codes   []UnwindCode        `json:"codes,omitempty"`
	Epilogs []EpilogDescription `json:"epilogs,omitempty"`
	// Personality and Chained are the RVAs of the personality routine, and of the function whose codes follow.
	Personality backtrace.Offset `json:"personality_rva,omitempty"`
	Chained     backtrace.Offset `json:"chained_rva,omitempty"`
}

// UnwindCode is one step of unwinding.
type UnwindCode struct {
	// Offset is, on x64, the distance from the start of the runtime function to the end of the instruction described.
	Offset *backtrace.Offset `json:"offset,omitempty"`
	// Bytes is the encoding, in hex. Text is the operation and its operands.
	Bytes string `json:"bytes,omitempty"`
	Text  string `json:"text"`
}

// EpilogDescription is one way out of a function. Its offsets count from the start of the method.
type EpilogDescription struct {
	CodeRange
	// Condition is that of a conditional epilog on ARM32, such as "ne".
	Condition string       `json:"condition,omitempty"`
	Codes     []UnwindCode `json:"codes,omitempty"`
}

// Code reads the function's instructions.
func (f *FunctionDescription) Code() ([]byte, error) {
	c := f.method.image.File.At(f.part.Begin)
	return c.Bytes(int(f.part.End - f.part.Begin)), c.Err()
}

// Depth returns what the unwind info claims before the instruction at an offset of the function runs: the
// caller's SP is base plus distance. On x64 and x86 that counts the return address, but not the arguments
// that an x86 method pops. base is NoRegister where the info does not tell, as in an x86 prolog, epilog or
// funclet. In an x64 epilog the answer does not hold.
func (f *FunctionDescription) Depth(offset backtrace.Offset) (base backtrace.Register, distance int64, err error) {
	if f.method.image.Arch() != backtrace.X86 {
		record, err := f.record()
		if err != nil {
			return backtrace.NoRegister, 0, err
		}
		base, distance = record.Depth(uint32(offset))
		return base, distance, nil
	}
	info, err := f.method.gcInfo()
	if err != nil || f.Kind == FuncletFunction {
		return backtrace.NoRegister, 0, err
	}
	return info.Depth(uint32(f.Offset + offset))
}

func (f *FunctionDescription) describeUnwind() (*UnwindDescription, error) {
	arch := f.method.image.Arch()
	if arch == backtrace.X86 {
		info, err := f.method.gcInfo()
		if err != nil || f.Kind != MainFunction {
			return nil, err
		}
		return describeX86Frame(info), nil
	}
	record, err := f.record()
	if err != nil {
		return nil, err
	}
	d := &UnwindDescription{
		Version: int(record.Version), Flags: record.FlagNames, PrologSize: backtrace.Offset(record.PrologSize),
		FrameRegister: arch.RegisterName(record.FrameRegister), FrameOffset: backtrace.Offset(record.FrameOffset),
		Codes: describeCodes(arch, record.Codes), Personality: backtrace.Offset(record.Personality),
	}
	if record.Chained != nil {
		d.Chained = backtrace.Offset(record.Chained.Begin)
	}
	conditions := [16]string{"eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"}
	for _, epilog := range record.Epilogs {
		d.Epilogs = append(d.Epilogs, EpilogDescription{
			CodeRange: codeRange(f.part.Offset+epilog.Start, f.part.Offset+epilog.Start+epilog.Size),
			Condition: conditions[epilog.Condition%16], Codes: describeCodes(arch, epilog.Codes),
		})
	}
	return d, nil
}

func describeCodes(arch backtrace.Arch, codes []unwindinfo.Code) []UnwindCode {
	var described []UnwindCode
	for _, code := range codes {
		d := UnwindCode{Bytes: hex.EncodeToString(code.Bytes), Text: code.Text}
		if arch == backtrace.X64 {
			d.Offset = new(backtrace.Offset(code.At))
		}
		described = append(described, d)
	}
	return described
}

// describeX86Frame words the layout as the steps that undo it.
func describeX86Frame(info *gcinfo.Info) *UnwindDescription {
	frame := info.X86
	d := &UnwindDescription{Version: info.Version, Flags: []string{string(frame.Kind) + " frame"}, PrologSize: backtrace.Offset(frame.PrologSize)}
	d.Flags = appendIf(d.Flags, frame.Handlers, "handlers")
	d.Flags = appendIf(d.Flags, frame.Localloc, "localloc")
	d.Codes = appendIf(d.Codes, frame.Locals > 0, UnwindCode{Text: fmt.Sprintf("locals %#x", frame.Locals)})
	for _, register := range slices.Backward(frame.Saved) {
		d.Codes = append(d.Codes, UnwindCode{Text: "saved " + backtrace.X86.RegisterName(register)})
	}
	if frame.Kind != gcinfo.ESPFrame {
		d.FrameRegister = "ebp"
		d.Codes = append(d.Codes, UnwindCode{Text: "saved ebp"})
	}
	d.Codes = appendIf(d.Codes, frame.Arguments > 0, UnwindCode{Text: fmt.Sprintf("arguments %#x", frame.Arguments)})
	for _, start := range frame.Epilogs {
		d.Epilogs = append(d.Epilogs, EpilogDescription{CodeRange: codeRange(start, start+frame.EpilogSize)})
	}
	return d
}

func appendIf[T any](list []T, condition bool, element T) []T {
	if condition {
		return append(list, element)
	}
	return list
}
