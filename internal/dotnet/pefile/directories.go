package pefile

import (
	"errors"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
)

// ErrNoCLI is the failure to find a CLI header: the image is native, or a composite one.
var ErrNoCLI = errors.New("the image has no CLI header")

const (
	// A managed image exports a name or two, so its table is searched from end to end.
	maxExports    = 1 << 16
	maxNameLength = 4096
)

// CLIHeader locates the managed parts of an image.
type CLIHeader struct {
	Metadata Range
	Native   Range // the ReadyToRun header, if there is one
}

// CLI reads the CLI header.
func (f *File) CLI() (CLIHeader, error) {
	directory := f.Directories[cliDirectory]
	if directory.Size == 0 {
		return CLIHeader{}, ErrNoCLI
	}
	c := f.At(directory.RVA)
	c.Skip(8)
	header := CLIHeader{Metadata: ReadRange(c)}
	c.Skip(48)
	header.Native = ReadRange(c)
	return cursor.Result(c, "CLI header", header)
}

// Export returns the address that the image exports under a name, or 0 if it has no such export.
func (f *File) Export(name string) (RVA, error) {
	directory := f.Directories[exportDirectory]
	if directory.Size == 0 {
		return 0, nil
	}
	c := f.At(directory.RVA)
	c.Skip(24)
	count, addresses, names, ordinals := int64(cursor.AtMost(c, c.U32(), maxExports, "the number of exports")), int64(c.U32()), int64(c.U32()), int64(c.U32())
	var found RVA
	for i := int64(0); i < count && found == 0 && c.Err() == nil; i++ {
		c.MoveTo(names + 4*i)
		c.MoveTo(int64(c.U32()))
		if c.CString(maxNameLength) == name {
			c.MoveTo(ordinals + 2*i)
			c.MoveTo(addresses + 4*int64(c.U16()))
			found = RVA(c.U32())
		}
	}
	return cursor.Result(c, "export table", found)
}

// ReadyToRunHeader returns the address of the ReadyToRun header, or 0 if the image has no such code.
func (f *File) ReadyToRunHeader() (RVA, error) {
	const magic = 0x00525452 // "RTR"
	cli, err := f.CLI()
	header := cli.Native.RVA
	if errors.Is(err, ErrNoCLI) || err == nil && header == 0 {
		header, err = f.Export("RTR_HEADER")
	}
	if err != nil || header == 0 {
		return 0, err
	}
	c := f.At(header)
	if c.U32() == magic {
		return header, nil
	}
	return cursor.Result(c, "ReadyToRun header", RVA(0)) // an NGen image has another header in the same place
}
