package metadata

import (
	"slices"

	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

// GUID returns an entry of the GUID heap.
func (a *Assembly) GUID(index uint32) (pefile.GUID, error) {
	r := a.reader()
	return r.guid(index), r.failure("GUID")
}

// CustomDebugInfo returns the index of the blob that a PDB attaches to a row, or 0. kind is spelt as by GUID.String.
func (a *Assembly) CustomDebugInfo(owner Token, kind string) uint32 {
	const ownerColumn, kindColumn, valueColumn = 0, 1, 2
	tag := slices.Index(codedIndexes[hasCustomDebugInformation], owner.Table())
	for _, row := range a.reader().find(customDebugInformation, ownerColumn, owner.Row()<<tagBits(hasCustomDebugInformation)|uint32(tag), maxAttributes) {
		if guid, err := a.GUID(row[kindColumn]); err == nil && guid.String() == kind {
			return row[valueColumn]
		}
	}
	return 0
}
