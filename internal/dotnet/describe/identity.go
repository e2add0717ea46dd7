package describe

import (
	"encoding/hex"
	"errors"
	"io"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

// Identity tells one build of an assembly or a Portable PDB from another.
type Identity struct {
	// ID is the key of the file on a symbol server. For a PE file it is the timestamp as 8 upper-case hex
	// digits, then the image size in lower-case hex. For a Portable PDB it is its GUID as 32 lower-case hex digits.
	ID string
	// MVID is the module version id: the 16 bytes at MVIDOffset of the file, in that order, as lower-case hex.
	// It is empty if the file has no metadata of an assembly that can be read.
	MVID       string
	MVIDOffset int64
	// Arch is empty unless the file has ReadyToRun code.
	Arch backtrace.Arch
	// Sections and Directories are empty for a Portable PDB.
	Sections    []pefile.Section
	Directories []pefile.Range
}

// Identify reads the identity of a PE file or a Portable PDB.
func Identify(r io.ReaderAt) (Identity, error) {
	file, err := pefile.Open(r)
	if errors.Is(err, pefile.ErrNotPE) {
		return identifyPDB(r)
	}
	if err != nil {
		return Identity{}, err
	}
	identity := Identity{ID: file.ID(), Sections: file.Sections, Directories: file.Directories[:]}
	// The headers identify a file that is damaged further on; whoever reads those parts reports the damage.
	if header, _ := file.ReadyToRunHeader(); header != 0 {
		identity.Arch = file.Arch
	}
	// A composite image has metadata too, but with an MVID of zeros.
	if assembly, err := metadata.FromPE(file); err == nil {
		if mvid, offset, err := assembly.MVID(); err == nil && mvid != (pefile.GUID{}) {
			identity.MVID, identity.MVIDOffset = hex.EncodeToString(mvid[:]), offset
		}
	}
	return identity, nil
}

func identifyPDB(r io.ReaderAt) (Identity, error) {
	tables, err := metadata.Open(r)
	if errors.Is(err, metadata.ErrNotMetadata) {
		return Identity{}, errors.New("neither a PE file nor a Portable PDB")
	}
	if err != nil {
		return Identity{}, err
	}
	id, err := tables.PDBID()
	if err != nil {
		return Identity{}, err
	}
	return Identity{ID: id.String()}, nil
}
