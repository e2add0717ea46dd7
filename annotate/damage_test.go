package annotate_test

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate"
	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/testkit"
)

var (
	damageSeed = flag.Uint64("damage.seed", 1, "seed of the damage tests")
	damageWays = flag.Int("damage.ways", 10, "ways in which to damage each crash")
)

const (
	// A run that takes this long is taken to hang. A clean one takes milliseconds.
	hangTime = 20 * time.Second
	// spareAllocation is how much more than a clean run a damaged one may allocate in all.
	spareAllocation = 256 << 20
)

// TestDamagedCores damages each core of the corpus, and its images, where a clean run reads them.
// A case depends only on the seed and its own name, so -run repeats it.
func TestDamagedCores(t *testing.T) {
	corpus := testkit.Corpus(t)
	roots, err := filepath.Glob(filepath.Join(corpus, "*", "sysroot"))
	require.NoError(t, err)
	require.NotEmpty(t, roots)
	tally := map[string]*outcomes{}
	for _, root := range roots {
		set := filepath.Dir(root)
		t.Run(filepath.Base(set), func(t *testing.T) {
			cores, err := filepath.Glob(filepath.Join(set, "*", "*.core"))
			require.NoError(t, err)
			sysroot := copyFolder(t, root)
			for i, core := range cores {
				if testing.Short() && i%11 != 0 {
					continue
				}
				t.Run(strings.TrimPrefix(filepath.ToSlash(core[len(set):]), "/"), func(t *testing.T) {
					damageCore(t, newVictim(t, core, sysroot), tally)
				})
			}
		})
	}
	for _, kind := range damageKinds {
		if o := tally[kind.name]; o != nil {
			t.Logf("%-16s %+v", kind.name, *o)
		}
	}
}

// outcomes counts what one kind of damage led to. Misled are the reports with a false frame that is called exact.
type outcomes struct {
	Runs, Refused, Changed, Misled int
	Slowest                        time.Duration
}

func damageCore(t *testing.T, v *victim, tally map[string]*outcomes) {
	first := randomFor(t).IntN(len(damageKinds))
	for i := range *damageWays {
		kind := damageKinds[(first+i)%len(damageKinds)]
		t.Run(fmt.Sprint(i, "-", kind.name), func(t *testing.T) {
			h := kind.apply(&vandal{v, t, randomFor(t)})
			got := runGuarded(t, v.core, v.options)
			assert.Less(t, got.allocated, v.clean.allocated+spareAllocation, "bytes allocated")

			if tally[kind.name] == nil {
				tally[kind.name] = &outcomes{}
			}
			o := tally[kind.name]
			o.Runs, o.Slowest = o.Runs+1, max(o.Slowest, got.took)
			if got.err != nil {
				o.Refused++
				assert.True(t, h.mayRefuse, "no report: %v", got.err)
				return
			}
			if !assert.ObjectsAreEqual(v.clean.Report, got.Report) {
				o.Changed++
			}
			checkSpared(t, v, h, got.Report)
			if frame := falseFrame(v.clean.Report, got.Report); frame != "" {
				o.Misled++
				t.Log(frame)
				assert.False(t, h.onlyLoses, "bytes were lost and none changed, yet a false frame is called exact")
			}
		})
	}
}

func randomFor(t *testing.T) *rand.Rand {
	name := fnv.New64()
	name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(*damageSeed, name.Sum64()))
}

type result struct {
	*report.Report
	err       error
	took      time.Duration
	allocated uint64
}

// runGuarded fails the test on a hang, and on a panic, whether or not Run recovered from it.
func runGuarded(t *testing.T, input string, options annotate.Options) (r result) {
	watchdog := time.AfterFunc(hangTime, func() {
		debug.SetTraceback("all")
		panic(t.Name() + " hangs")
	})
	defer watchdog.Stop()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	require.NotPanics(t, func() { r.Report, r.err = annotate.Run(t.Context(), []string{input}, options) })
	r.took = time.Since(start)
	runtime.ReadMemStats(&after)
	r.allocated = after.TotalAlloc - before.TotalAlloc
	if r.err == nil {
		checkSound(t, r.Report)
	}
	return r
}

// checkSpared holds that the threads which the damage did not touch keep all their frames.
func checkSpared(t *testing.T, v *victim, h harm, got *report.Report) {
	if h.mayRefuse {
		return
	}
	require.Len(t, got.Threads, len(v.clean.Threads))
	for i, want := range v.clean.Threads {
		if h.spares != nil && h.spares(want) && !slices.Equal(pcsOf(want), pcsOf(got.Threads[i])) {
			assert.Equal(t, pcsOf(want), pcsOf(got.Threads[i]), "thread %d was not damaged", want.ID)
			return
		}
	}
}

func pcsOf(thread report.Thread) []backtrace.Address {
	var pcs []backtrace.Address
	for _, frame := range thread.Frames {
		if frame.PC != nil && !frame.Inlined {
			pcs = append(pcs, *frame.PC)
		}
	}
	return pcs
}

// falseFrame describes a frame that the clean stack lacks, though nothing before it admits to doubt.
func falseFrame(clean, got *report.Report) string {
	for _, thread := range got.Threads {
		i := slices.IndexFunc(clean.Threads, func(other report.Thread) bool { return other.ID == thread.ID })
		if i < 0 || clean.Threads[i].End != report.Complete {
			continue
		}
		truth := pcsOf(clean.Threads[i])
		for n, frame := range thread.Frames {
			if frame.FoundBy.Inferred() || frame.AfterGap {
				break
			}
			if frame.PC != nil && frame.FoundBy != report.ByContext && !slices.Contains(truth, *frame.PC) {
				return fmt.Sprintf("false frame %d of %d in thread %d: %v %s %q, by %s; ends %s",
					n, len(thread.Frames), thread.ID, *frame.PC, frame.Kind, frame.Function, frame.FoundBy, thread.End)
			}
		}
	}
	return ""
}
