package annotate_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate"
)

// TestDamagedPacks needs no corpus. A pack is the bytes that a clean run read, so all damage to it is well aimed.
func TestDamagedPacks(t *testing.T) {
	paths, err := filepath.Glob("../testdata/packs/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	options := annotate.Options{GC: true}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			clean := runGuarded(t, path, options)
			require.NoError(t, clean.err)
			entries := unzipped(t, path)
			scratch := filepath.Join(t.TempDir(), "damaged.zip")
			for i := range *damageWays {
				t.Run(fmt.Sprint(i), func(t *testing.T) {
					random, damaged := randomFor(t), slices.Clone(entries)
					victim := &damaged[random.IntN(len(damaged))]
					isIndex := victim.name == packIndex
					if isIndex {
						victim.data = garbleNumbers(random, victim.data)
					} else {
						victim.data = garbleRuns(random, slices.Clone(victim.data))
					}
					writeZip(t, scratch, damaged)
					got := runGuarded(t, scratch, options)
					assert.Less(t, got.allocated, clean.allocated+spareAllocation, "bytes allocated")
					if !isIndex {
						require.NoError(t, got.err)
						assert.Len(t, got.Threads, len(clean.Threads))
					}
				})
			}
		})
	}
}

const packIndex = "pack.json"

type zipEntry struct {
	name string
	data []byte
}

// unzipped returns the entries that a report is made from.
func unzipped(t *testing.T, path string) (entries []zipEntry) {
	zipped, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer zipped.Close()
	for _, file := range zipped.File {
		if file.Name == packIndex || strings.HasPrefix(file.Name, "bytes/") {
			data, err := fs.ReadFile(zipped, file.Name)
			require.NoError(t, err)
			entries = append(entries, zipEntry{file.Name, data})
		}
	}
	return entries
}

func writeZip(t *testing.T, path string, entries []zipEntry) {
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	for _, entry := range entries {
		contents, err := w.CreateHeader(&zip.FileHeader{Name: entry.name, Method: zip.Store})
		require.NoError(t, err)
		_, err = contents.Write(entry.data)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.NoError(t, os.WriteFile(path, zipped.Bytes(), 0o600))
}

// garbleRuns changes the recorded bytes, and leaves the gap and length that come before each run of them.
func garbleRuns(random *rand.Rand, entry []byte) []byte {
	var runs [][]byte
	for rest := entry; len(rest) > 0; {
		_, gapSize := binary.Uvarint(rest)
		length, lengthSize := binary.Uvarint(rest[gapSize:])
		rest = rest[gapSize+lengthSize:]
		runs, rest = append(runs, rest[:length]), rest[length:]
	}
	for range min(1<<random.IntN(7), 4*len(runs)) {
		run := runs[random.IntN(len(runs))]
		at := random.IntN(len(run))
		switch field := run[at&^3:]; random.IntN(8) {
		case 0:
			clear(field)
		case 1:
			copy(field, runs[random.IntN(len(runs))])
		case 2, 3:
			copy(field, binary.LittleEndian.AppendUint32(nil, extremeNumbers[random.IntN(len(extremeNumbers))]))
		default:
			run[at] ^= 1 << random.IntN(8)
		}
	}
	return entry
}

var quotedAddress = regexp.MustCompile(`"0x[0-9a-f]+"`)

// garbleNumbers makes registers, and the addresses of modules and regions, wild.
func garbleNumbers(random *rand.Rand, index []byte) []byte {
	addresses := append(quotedAddress.FindAll(index, -1), []byte(`"0x0"`))
	odds := 4 << random.IntN(6)
	return quotedAddress.ReplaceAllFunc(index, func(address []byte) []byte {
		switch random.IntN(2 * odds) {
		case 0:
			return addresses[random.IntN(len(addresses))]
		case 1:
			return fmt.Appendf(nil, `"%#x"`, extremeAddresses[random.IntN(len(extremeAddresses))])
		}
		return address
	})
}
