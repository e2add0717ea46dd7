package render

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stackstitch/stackstitch/annotate/report"
	"github.com/stackstitch/stackstitch/backtrace"
)

func TestHTMLLinksOnlyToSources(t *testing.T) {
	const link = "https://github.com/acme/shop/blob/1a2b/Shop.cs#L9"
	r := crashOf(managed("Shop.Pay", 9), managed("Shop.Main", 3))
	r.Threads[0].Frames[0].SourceURL, r.Threads[0].Frames[1].SourceURL = link, "javascript:alert(1)"
	got := rendered(t, r, Options{Format: HTML, NoRedact: true})
	assert.Equal(t, []string{`<a href="` + link}, regexp.MustCompile(`<a href="[^"]*`).FindAllString(got, -1))
}

func TestHTMLDrawsADeadlockWithoutThoseBehindIt(t *testing.T) {
	waiter := func(id, owner int) report.Thread {
		return report.Thread{ID: id, Frames: []report.Frame{managed("Shop.Pay", id)}, WaitsFor: &report.Wait{Kind: backtrace.MonitorWait, Owner: owner}}
	}
	r := &report.Report{Threads: []report.Thread{waiter(1, 2), waiter(2, 3), waiter(3, 2)}, Findings: []report.Finding{{Code: report.Deadlock, Thread: new(0)}}}
	cycle := regexp.MustCompile(`(?s)<ol class="cycle".*?</ol>`).FindString(rendered(t, r, Options{Format: HTML}))
	assert.Equal(t, []string{"Thread 2", "thread 3", "Thread 3", "thread 2"}, regexp.MustCompile(`[Tt]hread \d`).FindAllString(cycle, -1))
}

func TestParallelStacksShareTheirOuterCalls(t *testing.T) {
	thread := func(id int, inner string) report.Thread {
		return report.Thread{ID: id, Frames: []report.Frame{managed(inner, 2), managed("Shop.Work", 1)}}
	}
	p := newPage(&report.Report{Threads: []report.Thread{thread(1, "Shop.Pay"), thread(2, "Shop.Ship"), thread(3, "Shop.Pay")}}, generous, false)
	groups, _ := p.stacks()
	box := func(heading, stack, call string) htmlBox {
		return htmlBox{Heading: heading, Stack: stack, Calls: []phrase{{"bold", call}}}
	}
	assert.Equal(t, []htmlBranch{{box("3 threads", "", "Shop.Work · Shop.cs:1"), []htmlBranch{
		{Box: box("2 threads", "stack-0", "Shop.Pay · Shop.cs:2")}, {Box: box("Thread 2", "stack-1", "Shop.Ship · Shop.cs:2")},
	}}}, p.parallelStacks(groups))
}
