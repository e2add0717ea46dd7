package dwarfcfi

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/binary/elffile"
	"github.com/stackstitch/stackstitch/internal/memo"
)

const (
	maxRecordSize       = 1 << 20
	maxCIESize          = 4 << 10
	maxAugmentationSize = 256
)

var errTerminator = errors.New("the record is empty")

// frameSection is .eh_frame or .debug_frame: a list of FDEs, which describe functions, and of the CIEs that
// hold what they share. Positions in .eh_frame are offsets in the loaded image.
type frameSection struct {
	name  string
	image *elffile.File
	data  io.ReaderAt
	cies  memo.Results[int64, *cie]
}

// record is a CIE or an FDE, with the cursor after its id.
type record struct {
	fields
	size  int64
	isCIE bool
	cieAt int64
}

type cie struct {
	codeFactor    uint64
	dataFactor    int64
	returnAddress column
	// pointers is the encoding of code addresses, and lsda that of the LSDA's.
	pointers, lsda         encoding
	augmented, signalFrame bool
	initial                instructions
}

// instructions are DW_CFA opcodes, and where they are loaded.
type instructions struct {
	code   []byte
	origin int64
}

func (r record) rest() instructions {
	origin := r.origin + r.Offset()
	return instructions{r.Bytes(int(r.size - r.Offset())), origin}
}

func (s *frameSection) describe(at int64, err error) error {
	return fmt.Errorf("%s: record at %#x: %w", s.name, at, err)
}

// readRecord reads the record at c, and leaves c at the next.
func (s *frameSection) readRecord(c *cursor.Cursor) (record, error) {
	size, idSize, cieID := uint64(c.U32()), 4, uint64(math.MaxUint32)
	if size == math.MaxUint32 {
		size, idSize, cieID = c.U64(), 8, math.MaxUint64
	}
	size = cursor.AtMost(c, size, maxRecordSize, "the number of bytes")
	r := record{fields: fields{image: s.image, origin: c.Offset()}, size: int64(size)}
	r.Cursor = cursor.Over(c.Bytes(int(size)))
	switch {
	case c.Err() != nil:
		return r, c.Err()
	case size == 0:
		return r, errTerminator
	case s.name == ehFrameName:
		back := int64(r.U32())
		r.isCIE, r.cieAt = back == 0, r.origin-back
	default:
		id := r.Word(idSize)
		r.isCIE, r.cieAt = id == cieID, int64(id)
	}
	return r, r.Err()
}

func (s *frameSection) entryAt(at int64) (*Entry, error) {
	r, err := s.readRecord(cursor.At(s.data, at))
	if err != nil {
		return nil, s.describe(at, err)
	}
	entry, err := s.readFDE(r)
	if err != nil {
		return nil, s.describe(at, err)
	}
	return entry, nil
}

func (s *frameSection) readFDE(r record) (*Entry, error) {
	if r.isCIE {
		return nil, errors.New("it is not an FDE")
	}
	common, err := s.cies.Get(r.cieAt, func() (*cie, error) { return s.readCIE(r.cieAt) })
	if err != nil {
		return nil, fmt.Errorf("its CIE at %#x: %w", r.cieAt, err)
	}
	entry := &Entry{arch: s.image.Arch, SignalFrame: common.signalFrame}
	entry.Start = withoutThumbBit(entry.arch, r.pointer(common.pointers))
	entry.End = entry.Start + backtrace.Offset(r.number(common.pointers))
	if common.augmented {
		size := r.ULEB()
		end := r.Offset() + int64(min(size, maxRecordSize))
		// An indirect pointer is filled in by the loader, so the file does not have it.
		if size > 0 && common.lsda&indirect == 0 {
			entry.LSDA = r.pointer(common.lsda)
		}
		r.MoveTo(end)
	}
	entry.unwinder = &fde{image: s.image, cie: common, start: entry.Start, end: entry.End, body: r.rest()}
	return entry, r.Err()
}

func (s *frameSection) readCIE(at int64) (*cie, error) {
	r, err := s.readRecord(cursor.At(s.data, at))
	switch {
	case err != nil:
		return nil, err
	case !r.isCIE:
		return nil, errors.New("it is not a CIE")
	case r.size > maxCIESize:
		return nil, fmt.Errorf("its %d bytes are more than the limit of %d", r.size, maxCIESize)
	}
	version := r.U8()
	if version != 1 && version != 3 && version != 4 {
		return nil, fmt.Errorf("unknown version %d", version)
	}
	augmentation := r.CString(maxAugmentationSize)
	if version == 4 {
		if addressSize, segmentSize := r.U8(), r.U8(); int(addressSize) != s.image.WordSize || segmentSize != 0 {
			return nil, errors.New("its addresses are not the image's size")
		}
	}
	common := &cie{codeFactor: r.ULEB(), dataFactor: r.SLEB(), lsda: omitted}
	if version == 1 {
		common.returnAddress = column(r.U8())
	} else {
		common.returnAddress = column(r.ULEB())
	}
	common.readAugmentation(r, augmentation)
	common.initial = r.rest()
	return common, r.Err()
}

// readAugmentation reads the fields that each letter of a CIE's augmentation string announces.
func (c *cie) readAugmentation(r record, augmentation string) {
	var letters string
	var end int64
	if letters, c.augmented = strings.CutPrefix(augmentation, "z"); c.augmented {
		size := r.ULEB()
		end = r.Offset() + int64(min(size, maxRecordSize))
	}
	for _, letter := range letters {
		switch letter {
		case 'L':
			c.lsda = encoding(r.U8())
		case 'R':
			c.pointers = encoding(r.U8())
		case 'P': // the personality routine
			if e := encoding(r.U8()); e&^indirect == aligned {
				r.pointer(aligned)
			} else if e != omitted {
				r.number(e)
			}
		case 'S':
			c.signalFrame = true
		case 'B', 'G': // ARM64's second signing key and tagged stack frames change no rule
		default:
			r.Fail(fmt.Errorf("unknown augmentation %q", augmentation))
		}
	}
	if c.augmented {
		r.MoveTo(end)
	}
}
