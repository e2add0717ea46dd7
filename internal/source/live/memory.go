package live

import (
	"io"
	"math"
	"sync"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/process/memory"
)

const (
	pageSize = 4096
	// maxPages bounds the cache, which is emptied when it is full.
	maxPages = 8192
)

// pages is a process's memory. Most reads are of a word, so small ones share a cache.
type pages struct {
	file io.ReaderAt

	mutex sync.Mutex
	// readable ascend.
	readable []backtrace.Range
	cache    map[backtrace.Address][]byte
}

// reset forgets what was read before the process was stopped.
func (m *pages) reset(readable []backtrace.Range) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.readable, m.cache = readable, map[backtrace.Address][]byte{}
}

// Read implements backtrace.Memory.
func (m *pages) Read(a backtrace.Address, p []byte) int { return memory.Gather(a, p, m.readSome) }

func (m *pages) readSome(a backtrace.Address, p []byte) int {
	start := a &^ (pageSize - 1)
	m.mutex.Lock()
	readable, cache := m.readable, m.cache
	page, isCached := cache[start]
	m.mutex.Unlock()
	if !isCached {
		region, found := backtrace.Find(readable, a)
		if !found || region.End > math.MaxInt64 {
			return 0
		}
		// A failure is memory that is absent, such as a mapping past the end of its file.
		if len(p) > 2*pageSize {
			n, _ := m.file.ReadAt(p[:min(backtrace.Address(len(p)), region.End-a)], int64(a))
			return n
		}
		page = make([]byte, pageSize)
		n, _ := m.file.ReadAt(page, int64(start))
		page = page[:n]
		m.mutex.Lock()
		if len(cache) == maxPages {
			clear(cache)
		}
		cache[start] = page
		m.mutex.Unlock()
	}
	return copy(p, page[min(int(a-start), len(page)):])
}
