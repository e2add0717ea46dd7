package unwindinfo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/cpu/abi"
)

const (
	// maxChain bounds how many records may be chained together.
	maxChain = 32

	x64WordSize     = 8
	x64HandlerFlags = 3
	x64ChainFlag    = 4
)

// The operations of x64 codes.
const (
	opPush = iota
	opAllocLarge
	opAllocSmall
	opSetFrame
	opSave
	opSaveFar
	opEpilog
	opSpare
	opSaveXMM
	opSaveXMMFar
	opMachineFrame
	opSetFrameLarge // only on Unix
)

// x64Slots is how many 16-bit slots each operation takes.
var x64Slots = [...]int{1, 2, 1, 1, 2, 3, 2, 3, 2, 3, 1, 3}

func (i *Info) decodeX64(image io.ReaderAt, f Function, depth int) error {
	if f.End < f.Begin {
		return fmt.Errorf("the function ends at %#x, before it begins", f.End)
	}
	i.begin, i.Length = f.Begin, f.End-f.Begin
	c := cursor.At(image, int64(f.Info))
	first, prolog, count, frameByte := c.U8(), c.U8(), int(c.U8()), c.U8()
	slots := c.Bytes(2 * count)
	c.Skip(int64(count % 2 * 2))
	i.Version, i.Flags, i.PrologSize = first&7, first>>3, uint32(prolog)
	i.FlagNames = flagNames(i.Flags, "EHANDLER", "UHANDLER", "CHAININFO")
	if i.Flags&x64ChainFlag != 0 {
		i.Chained, i.Fragment = &Function{c.U32(), c.U32(), c.U32()}, true
	} else if i.Flags&x64HandlerFlags != 0 {
		i.Personality = c.U32()
	}
	i.RecordEnd = uint32(c.Offset())
	if c.Err() != nil {
		return c.Err()
	}
	if i.Version != 1 && i.Version != 2 {
		return fmt.Errorf("version %d is not known", i.Version)
	}
	if frameByte&15 != 0 {
		i.FrameRegister, i.FrameOffset = abi.X64Registers[frameByte&15], uint32(frameByte>>4)*16
	}
	for len(slots) > 0 {
		code, err := i.decodeX64Code(slots)
		if err != nil {
			return err
		}
		i.Codes, slots = append(i.Codes, code), slots[len(code.Bytes):]
	}
	if i.Chained == nil {
		return nil
	}
	if depth == maxChain {
		return fmt.Errorf("more than %d records are chained (maxChain)", maxChain)
	}
	i.parent = &Info{arch: i.arch, FrameRegister: backtrace.NoRegister}
	return i.parent.decodeX64(image, *i.Chained, depth+1)
}

func (i *Info) decodeX64Code(slots []byte) (Code, error) {
	op, argument := int(slots[1]&15), uint32(slots[1]>>4)
	if op >= len(x64Slots) {
		return Code{}, fmt.Errorf("unwind operation %d is not known", op)
	}
	count := x64Slots[op]
	if op == opAllocLarge && argument != 0 {
		count = 3
	} else if op == opEpilog && i.Version == 2 {
		count = 1
	}
	if len(slots) < 2*count {
		return Code{}, fmt.Errorf("unwind operation %d lacks its operand", op)
	}
	// An operand of one slot counts units; one of two slots counts bytes.
	operand := func(unit uint32) uint32 {
		if count == 2 {
			return unit * uint32(binary.LittleEndian.Uint16(slots[2:]))
		}
		return binary.LittleEndian.Uint32(slots[2:])
	}
	code := Code{At: uint32(slots[0]), Bytes: slots[:2*count]}
	register := abi.X64Registers[argument]
	name, far := backtrace.X64.RegisterName(register), ""
	if count == 3 {
		far = "_FAR"
	}
	switch op {
	case opPush:
		code.describe("UWOP_PUSH_NONVOL "+name, loading(register, 0), releasing(x64WordSize))
	case opAllocLarge:
		code.describe(fmt.Sprint("UWOP_ALLOC_LARGE ", operand(8)), releasing(operand(8)))
	case opAllocSmall:
		code.describe(fmt.Sprint("UWOP_ALLOC_SMALL ", 8*argument+8), releasing(8*argument+8))
	case opSetFrame, opSetFrameLarge:
		if i.FrameRegister == backtrace.NoRegister {
			return Code{}, errors.New("a code sets the frame register, and the header names none")
		}
		operation := "UWOP_SET_FPREG"
		if op == opSetFrameLarge {
			operation, i.FrameOffset = "UWOP_SET_FPREG_LARGE", 16*operand(1)
		}
		code.describe(fmt.Sprintf("%s %s = rsp+%d", operation, backtrace.X64.RegisterName(i.FrameRegister), i.FrameOffset),
			rebasing(i.FrameRegister, int64(i.FrameOffset)))
	case opSave, opSaveFar:
		code.describe(fmt.Sprintf("UWOP_SAVE_NONVOL%s %s at %d", far, name, operand(8)),
			action{kind: loadFromFrame, register: register, amount: int64(operand(8))})
	case opSaveXMM, opSaveXMMFar:
		code.describe(fmt.Sprintf("UWOP_SAVE_XMM128%s xmm%d at %d", far, argument, operand(16)))
	case opEpilog:
		code.describe("UWOP_EPILOG")
	case opSpare:
		code.describe("UWOP_SPARE_CODE")
	case opMachineFrame:
		errorCode := min(argument, 1) * x64WordSize
		code.role = setsPC
		code.describe(fmt.Sprint("UWOP_PUSH_MACHFRAME ", argument),
			loading(backtrace.X64.PC(), errorCode), loading(backtrace.X64.SP(), errorCode+3*x64WordSize))
	}
	return code, nil
}

func (c *Code) describe(text string, actions ...action) { c.Text, c.actions = text, actions }

// executedX64 yields the codes of the instructions that have run by offset.
func (i *Info) executedX64(offset uint32) iter.Seq[*Code] {
	return func(yield func(*Code) bool) {
		for record := i; record != nil; record = record.parent {
			for n := range record.Codes {
				code := &record.Codes[n]
				if (record != i || offset >= i.PrologSize || code.At <= offset) && !yield(code) {
					return
				}
			}
		}
	}
}

func (i *Info) stepX64(f *frame, start backtrace.Address, pc backtrace.PC, sameMethod func(backtrace.Address) bool) {
	offset := uint32(pc.Address() - start)
	hasFrame := len(i.Codes) > 0 || i.parent != nil
	mayBeLeaving := hasFrame && pc.Interrupted() && offset >= i.PrologSize
	if !mayBeLeaving || !i.finishEpilog(f, start, pc.Address(), sameMethod) {
		i.findBottom(f, offset)
		for code := range i.executedX64(offset) {
			f.undo(code)
		}
	}
	if !f.returned {
		f.apply(loading(f.arch.PC(), 0))
		f.apply(releasing(x64WordSize))
	}
}

// findBottom works out the address that the slots of saved registers count from, if there are any.
func (i *Info) findBottom(f *frame, offset uint32) {
	from, needed := rebasing(f.sp, 0), false
	for code := range i.executedX64(offset) {
		for _, a := range code.actions {
			needed = needed || a.kind == loadFromFrame
			if a.kind == rebase {
				from = a
			}
		}
	}
	if needed {
		f.bottom = f.need(from.register).Add(-from.amount)
	}
}
