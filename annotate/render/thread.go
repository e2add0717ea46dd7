package render

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/internal/text/english"
)

// alike has the indexes of threads with the same stack.
type alike []int

// mostStacks is how many stacks of a paste are shown without being asked for.
const mostStacks = 8

func isPasted(t *report.Thread) bool {
	return t.End == report.EndOfPaste || len(t.Frames) > 0 && t.Frames[0].FoundBy == report.ByPaste
}

// rank is how much a thread matters to the reader.
type rank int

const (
	blamedThread rank = iota
	// concernedThread crashed, or has a part in a cause.
	concernedThread
	// busyThread runs some code of the application, or is a stack that somebody chose to paste.
	busyThread
	idleThread
	asideThread
)

// stacks groups the threads and orders them by rank. The first few, as many as leading says, are those to show
// without being asked.
func (p *page) stacks() (groups []alike, leading int) {
	ranks := p.ranks()
	groups = p.group(ranks)
	slices.SortStableFunc(groups, func(a, b alike) int { return cmp.Compare(ranks[a[0]], ranks[b[0]]) })
	upTo := func(worst rank) int {
		n, _ := slices.BinarySearchFunc(groups, worst+1, func(g alike, limit rank) int { return cmp.Compare(ranks[g[0]], limit) })
		return n
	}
	concerned, busy := upTo(concernedThread), upTo(busyThread)
	switch {
	case busy == 0 && p.Blame == nil:
		return groups, upTo(idleThread)
	case concerned == 0:
		return groups, busy
	case p.stacksOfHang() > 0:
		return groups, min(concerned, p.stacksOfHang())
	// Beside a crash, the other threads of its process are of no interest. Stacks without an id may be other views of it.
	case busy > mostStacks || slices.ContainsFunc(groups[concerned:busy], func(g alike) bool { return p.Threads[g[0]].ID != 0 }) &&
		(p.Threads[groups[0][0]].Crashed || !isPasted(&p.Threads[groups[0][0]])):
		return groups, min(concerned, mostStacks)
	default:
		return groups, busy
	}
}

func (p *page) ranks() []rank {
	isOwn := func(f report.Frame) bool { return f.Owner == report.Application || f.Owner == report.Package }
	ranks := make([]rank, len(p.Threads))
	for i := range ranks {
		switch t := &p.Threads[i]; {
		case p.isBlamedThread(i):
			ranks[i] = blamedThread
		case t.Aside != "":
			ranks[i] = asideThread
		case t.Crashed:
			ranks[i] = concernedThread
		case t.ID == 0 || slices.ContainsFunc(t.Frames, isOwn) || isPasted(t) && !slices.ContainsFunc(t.Frames, func(f report.Frame) bool { return f.Role == report.Waiting }):
			ranks[i] = busyThread
		default:
			ranks[i] = idleThread
		}
	}
	for _, finding := range p.findings {
		for _, thread := range finding.Threads {
			if (finding.Code.IsCause() || finding.Code == report.ThreadSummary) && thread >= 0 && thread < len(ranks) {
				ranks[thread] = min(ranks[thread], concernedThread)
			}
		}
	}
	return ranks
}

func (p *page) group(ranks []rank) []alike {
	concerned := map[int]bool{}
	for at := range p.concerns {
		concerned[at.Thread] = true
	}
	for at := range p.breaks {
		concerned[at.Thread] = true
	}
	var groups []alike
	numbers, byStack := map[site]uint64{}, map[string]int{}
	var key []byte
	for i := range p.Threads {
		t := &p.Threads[i]
		distinct := concerned[i] || p.isBlamedThread(i) || t.Crashed || t.Exception != nil
		key = append(append(key[:0], byte(ranks[i])), string(t.End)+waitKey(t.WaitsFor)...)
		for j := 0; j < len(t.Frames) && !distinct; j++ {
			s := siteOf(&t.Frames[j])
			if numbers[s] == 0 {
				numbers[s] = uint64(len(numbers) + 1)
			}
			key, distinct = binary.AppendUvarint(key, numbers[s]), len(t.Frames[j].GCRefs) > 0
		}
		if known, seen := byStack[string(key)]; seen && !distinct {
			groups[known] = append(groups[known], i)
			continue
		}
		if !distinct {
			byStack[string(key)] = len(groups)
		}
		groups = append(groups, alike{i})
	}
	return groups
}

func threadsIn(groups []alike) int {
	n := 0
	for _, group := range groups {
		n += len(group)
	}
	return n
}

// label is "thread 212", or "stack 2" for the second of those that a paste gives no id.
func (p *page) label(thread int) string {
	switch {
	case thread >= 0 && thread < len(p.Threads) && p.Threads[thread].ID != 0:
		return "thread " + strconv.Itoa(p.Threads[thread].ID)
	case len(p.Threads) == 1:
		return "stack"
	}
	return "stack " + strconv.Itoa(thread+1)
}

// stack writes a group's heading, its frames, how they end and its exception.
func (p *page) stack(group alike) {
	const mostTwins = 12
	t := &p.Threads[group[0]]
	p.line(p.paint(bold, p.heading(group[0])))
	if len(group) > 1 {
		p.paragraph(gutter, plain, p.twins(group[1:], min(mostTwins, p.limits.items)))
	}
	if words := p.wait(t); words != "" {
		p.paragraph(gutter, caution, words)
	}
	p.table(group[0])
	ending := p.ending(t)
	p.paragraph(gutter, ending.Style, ending.Text)
	if len(t.Frames) <= 1 && isPasted(t) && len(t.Registers) > 0 { // they are all there is to see of a register dump
		p.paragraph(gutter+"Registers: ", faint, p.registers(t))
	}
	p.exceptions(group[0])
}

func (p *page) heading(thread int) string {
	t := &p.Threads[thread]
	heading := p.label(thread)
	heading = strings.ToUpper(heading[:1]) + heading[1:]
	if t.Name != "" {
		heading += ` "` + p.name(t.Name) + `"`
	}
	switch {
	case t.Aside == report.Logged:
		heading += " (logged, and survived)"
	case t.Aside != "":
		heading += " (another crash)"
	case t.Crashed:
		heading += " (crashed)"
	}
	return heading
}

func (p *page) ending(t *report.Thread) phrase {
	switch {
	case t.EndReason != "":
		return phrase{caution, p.sentence(t.EndReason)}
	case len(t.Frames) == 0:
		return phrase{faint, "The input has no frames for it."}
	case t.End == report.Complete && lacksInlined(t):
		return phrase{faint, "The stack is complete but for inlined or tail-called methods."}
	case t.End == report.Complete:
		return phrase{faint, "The stack is complete."}
	case t.End == report.EndOfPaste:
		return phrase{faint, "The pasted stack ends here."}
	default:
		return phrase{caution, "The stack is incomplete: " + p.name(string(t.End)) + "."}
	}
}

func (p *page) twins(others alike, mostListed int) string {
	var labels []string
	for _, thread := range others[:min(len(others), mostListed)] {
		labels = append(labels, strings.TrimPrefix(p.label(thread), "thread "))
	}
	if len(others) > len(labels) {
		labels = append(labels, "…")
	}
	return fmt.Sprintf("and %s with the same stack: %s", english.Count(len(others), "more thread"), strings.Join(labels, ", "))
}

func (p *page) registers(t *report.Thread) string {
	// By length first, so that r2 comes before r10.
	names := slices.SortedFunc(maps.Keys(t.Registers), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = name + "=" + t.Registers[name].String()
	}
	return p.sentence(strings.Join(names, " "))
}
