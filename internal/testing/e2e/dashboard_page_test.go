//go:build unix

package e2e

import (
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// The steps in this file use the report of TestDashboardWatchesAndHaltsARunAndItsReportAgrees.

func (b *browser) useKeysAfterAZoom() {
	b.t.Helper()
	const chart = `[data-chart="Throughput"] `
	plot := b.reveal(chart + ".u-over")
	middle, y := (plot.Left+plot.Right)/2, (plot.Top+plot.Bottom)/2
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, middle, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, plot.Right-2, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, plot.Right-2, y, chromedp.ButtonLeft))
	b.awaitText(chart+".legend", "Zoom out")
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 1, 1))
	b.awaitEmpty(chart + ".legend > span")

	const firstInView = `"at " + formatDuration(timeSeries(embeddedRun, "", "", []).x.find((x) => x >= zoom[0]))`
	for _, key := range []string{kb.ArrowRight, kb.ArrowLeft} {
		b.press(chart+"[tabindex]", key)
		b.awaitText(chart+".legend > span", evaluate[string](b, firstInView))
	}
	b.press(chart+".legend button.blue", kb.Enter)
	b.awaitEmpty(chart + ".legend button.blue")
	equal(b.t, "the chart has the focus after Zoom out", len(b.texts(chart+"[tabindex]:focus")), 1)
}

func (b *browser) wantTheThemeKeptButNotPrinted() {
	b.t.Helper()
	// A chart is painted in the colours that the page has when it is drawn, and its layoutKey names one of them.
	const colours = `getComputedStyle(document.body).color + " " + JSON.parse([...drawnCharts.values()][0].layoutKey)[1]`
	light := evaluate[string](b, colours)
	b.do(chromedp.Click(chromedp.CSS("#theme")))
	dark := evaluate[string](b, colours)
	equal(b.t, "the button changed the colours", dark != light, true)
	b.do(chromedp.Reload())
	equal(b.t, "the colours after a reload", evaluate[string](b, colours), dark)

	b.do(chromedp.Evaluate[chromedp.Void](`addEventListener("beforeprint", () => window.printed = ` + colours + `)`))
	callProtocol(b, page.PrintToPDF, page.PrintToPDFParams{PageRanges: "1"})
	equal(b.t, "the colours on paper", evaluate[string](b, "printed"), light)
	equal(b.t, "the colours after printing", evaluate[string](b, colours), dark)
}

func (b *browser) usePhone() {
	b.t.Helper()
	const width = 360
	b.do(chromedp.EmulateViewport(width, 640))
	await(b.t, "the page to fit the phone", func() bool {
		return evaluate[float64](b, "document.documentElement.scrollWidth") <= width
	})
	if count := b.box(`table[aria-label="Actions"] tbody td`); count.Right > width {
		b.t.Errorf("the first figure of an action is at %+v, outside the window", count)
	}

	const above = `table[aria-label="Actions"] thead th:last-child button`
	// The header gets as tall as it is with notices, and the button is scrolled to where that covers it.
	const cover = "byId('header').style.paddingBottom = '80px'; " +
		"scrollBy(0, document.querySelector(`" + above + "`).getBoundingClientRect().top - 120)"
	b.do(chromedp.Focus(chromedp.CSS(`table[aria-label="Actions"] tbody button`)), chromedp.Evaluate[chromedp.Void](cover),
		chromedp.KeyEvent(kb.Tab, chromedp.KeyModifiers(chromedp.ModifierShift)))
	if focus, header := b.box(above+":focus"), b.box("#header"); focus.Top < header.Bottom {
		b.t.Errorf("the focus is at %+v, under the header at %+v", focus, header)
	}
}
