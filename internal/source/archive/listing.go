package archive

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"

	"github.com/stackstitch/stackstitch/internal/binary/cursor"
	"github.com/stackstitch/stackstitch/internal/source/cache"
)

// listingName changes with the encoding. That is written out because every run decodes it, and an image may have
// some hundred thousand members.
const listingName = "members-1"

// putListing does nothing if the cache cannot be written: the next run is then as slow as this one.
func (s *store) putListing(members []member) {
	if s.folder == "" {
		return
	}
	cache.Prune(filepath.Dir(s.folder), cache.Unused)
	data := appendMembers(nil, members)
	_ = cache.Write(filepath.Join(s.folder, listingName), func(file *os.File) error {
		_, err := file.Write(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
		return err
	})
}

// listing returns the members as an earlier run found them, or nil.
func (s *store) listing() []member {
	if s.folder == "" {
		return nil
	}
	data, err := os.ReadFile(filepath.Join(s.folder, listingName))
	end := len(data) - crc32.Size
	if err != nil || end < 0 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil
	}
	c := cursor.Over(data[:end])
	if members := readMembers(c, true); c.Err() == nil {
		return members
	}
	return nil
}

func appendMembers(data []byte, members []member) []byte {
	data = binary.AppendUvarint(data, uint64(len(members)))
	for _, m := range members {
		for _, text := range []string{m.Name, m.Link} {
			data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
		}
		for _, number := range []int64{int64(m.Type), m.Size, m.Modified, m.Offset} {
			data = binary.AppendUvarint(data, uint64(number))
		}
		if m.IsLayer {
			data = appendMembers(append(data, 1), m.Members)
		} else {
			data = append(data, 0)
		}
	}
	return data
}

func readMembers(c *cursor.Cursor, mayHaveLayers bool) (members []member) {
	number := func() int64 { return int64(c.ULEB()) }
	text := func() string {
		return string(c.Bytes(int(cursor.AtMost(c, c.ULEB(), math.MaxInt32, "a name's length"))))
	}
	for n := cursor.AtMost(c, c.ULEB(), maxEntries, "the number of members"); n > 0 && c.Err() == nil; n-- {
		m := member{Name: text(), Link: text(), Type: byte(number()), Size: number(), Modified: number(), Offset: number(), IsLayer: number() != 0}
		if m.IsLayer && !mayHaveLayers {
			c.Fail(errors.New("a layer has a layer"))
		} else if m.IsLayer {
			m.Members = readMembers(c, false)
		}
		members = append(members, m)
	}
	return members
}
