package dwarfcfi

import (
	"fmt"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

// encoding is a DW_EH_PE byte: the format of a number in the low four bits, and what it counts from above.
type encoding uint8

const (
	formatMask  encoding = 0x0f
	formatWord  encoding = 0x00
	formatULEB  encoding = 0x01
	formatU16   encoding = 0x02
	formatU32   encoding = 0x03
	formatU64   encoding = 0x04
	formatSWord encoding = 0x08
	formatSLEB  encoding = 0x09
	formatS16   encoding = 0x0a
	formatS32   encoding = 0x0b
	formatS64   encoding = 0x0c

	absolute     encoding = 0x00
	selfRelative encoding = 0x10
	dataRelative encoding = 0x30
	aligned      encoding = 0x50
	indirect     encoding = 0x80
	omitted      encoding = 0xff
)

// size returns the bytes that a number takes, or 0 if that varies.
func (e encoding) size(wordSize int) int {
	switch e & formatMask {
	case formatWord, formatSWord:
		return wordSize
	case formatU16, formatS16:
		return 2
	case formatU32, formatS32:
		return 4
	case formatU64, formatS64:
		return 8
	default:
		return 0
	}
}

// fields is a cursor that can read encoded pointers.
type fields struct {
	*cursor.Cursor
	image *elffile.File
	// origin is where the cursor's offset 0 is loaded.
	origin int64
	// dataBase is the start of .eh_frame_hdr, the only place where data-relative pointers are used.
	dataBase backtrace.Offset
}

func (f fields) number(e encoding) uint64 {
	switch e & formatMask {
	case formatWord, formatSWord:
		return f.Word(f.image.WordSize)
	case formatULEB:
		return f.ULEB()
	case formatSLEB:
		return uint64(f.SLEB())
	case formatU16:
		return uint64(f.U16())
	case formatS16:
		return uint64(int16(f.U16()))
	case formatU32:
		return uint64(f.U32())
	case formatS32:
		return uint64(int32(f.U32()))
	case formatU64, formatS64:
		return f.U64()
	default:
		f.Fail(fmt.Errorf("unknown pointer encoding %#x", uint8(e)))
		return 0
	}
}

// pointer reads a place in the image. A stored 0 is a null pointer, whatever it counts from.
func (f fields) pointer(e encoding) backtrace.Offset {
	if e == aligned {
		f.Skip(-(f.origin + f.Offset()) & int64(f.image.WordSize-1))
		e = absolute
	}
	here := backtrace.Offset(f.origin + f.Offset())
	value := backtrace.Offset(f.number(e))
	switch base := e &^ formatMask; {
	case value == 0:
	case base == absolute:
		value = f.image.OffsetOf(uint64(value))
	case base == selfRelative:
		value += here
	case base == dataRelative && f.dataBase != 0:
		value += f.dataBase
	default:
		f.Fail(fmt.Errorf("unsupported pointer encoding %#x", uint8(e)))
	}
	return backtrace.Offset(memory.Wrap(f.image.Arch, backtrace.Address(value)))
}

// block reads bytes that follow their count.
func (f fields) block(limit uint64) []byte {
	return f.Bytes(int(cursor.AtMost(f.Cursor, f.ULEB(), limit, "the number of bytes of a block")))
}

func withoutThumbBit(arch backtrace.Arch, offset backtrace.Offset) backtrace.Offset {
	return backtrace.Offset(arch.ReturnPC(backtrace.Address(offset)).Address())
}
