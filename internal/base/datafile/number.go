package datafile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// notations match a number by its decimal mark. The groups are the sign, the whole
// part, the fraction and the exponent. Digits are grouped in threes, or as in India.
var notations = map[rune]*regexp.Regexp{'.': notation(`\.`, `,`), ',': notation(`,`, `\.`)}

func notation(decimal, group string) *regexp.Regexp {
	group = `[` + group + ` '’\x{A0}\x{202F}\x{2009}]`
	return regexp.MustCompile(`^([-+]?)(\d*|[1-9]\d{0,2}(?:` + group + `\d{3})+|[1-9]\d?(?:` + group + `\d\d)+` + group + `\d{3})(?:` + decimal + `(\d+))?([eE][-+]?\d{1,3})?$`)
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

func allDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isDigit(r) })
}

// maxFigureBytes is more than any number or time needs.
const maxFigureBytes = 400

// plainNumber rewrites a number as in 1234.5, with all its digits, or returns "".
func plainNumber(cell string, decimal rune) string {
	if cell = strings.TrimSpace(cell); len(cell) > maxFigureBytes {
		return ""
	} else if allDigits(cell) {
		return cell
	}
	m := notations[decimal].FindStringSubmatch(cell)
	if m == nil || m[2]+m[3] == "" {
		return ""
	}
	whole := strings.Join(strings.FieldsFunc(m[2], func(r rune) bool { return !isDigit(r) }), "")
	return m[1] + whole + strings.TrimSuffix("."+m[3], ".") + m[4]
}

func couldBeNumber(cell string) bool {
	return plainNumber(cell, '.') != "" || plainNumber(cell, ',') != ""
}

// decimalMark returns a column's: the one set, else the one that some value shows.
func (t *Table) decimalMark(column int) (rune, error) {
	if t.format.decimal != 0 {
		return t.format.decimal, nil
	}
	var doubt error
	for _, row := range t.Rows {
		cell := row.Cells[column]
		switch point, comma := plainNumber(cell, '.'), plainNumber(cell, ','); {
		case point == comma:
		case comma == "":
			return '.', nil
		case point == "":
			return ',', nil
		// Where commas separate the columns, 1.234 is what every program writes for a fraction.
		case doubt == nil && (t.format.separator != ',' || strings.Contains(cell, ",")):
			doubt = t.errorf(row.Line, `%q could be %s or %s; set decimal = "." for the first, or decimal = "," for the second`, cell, point, comma)
		}
	}
	return '.', doubt
}

// number returns a cell as plainNumber does, and "" for a gap.
func (t *Table) number(row Row, column int, decimal rune) (string, error) {
	cell := row.Cells[column]
	if plain := plainNumber(cell, decimal); plain != "" || isGap(cell) {
		return plain, nil
	}
	if couldBeNumber(cell) {
		return "", t.errorf(row.Line, "%q is not a number with the decimal mark %q, which column %q has; write all its values alike, or set decimal", cell, decimal, t.Header.Cells[column])
	}
	return "", t.errorf(row.Line, "%.40q, in column %q, is not a number such as 1234.5, with no unit", cell, t.Header.Cells[column])
}

// Numbers returns a column with each value written as in 1234.5, and "" for each gap.
func (t *Table) Numbers(column int) ([]string, error) {
	decimal, err := t.decimalMark(column)
	numbers := make([]string, len(t.Rows))
	for i := 0; i < len(numbers) && err == nil; i++ {
		numbers[i], err = t.number(t.Rows[i], column, decimal)
	}
	return numbers, err
}

// level reads a plain number as an amount of traffic.
func level(plain string) (float64, error) {
	v, err := strconv.ParseFloat(plain, 64)
	if err != nil || v < 0 {
		return 0, fmt.Errorf("the value must be a finite number that is not negative, not %s", plain)
	}
	return v, nil
}
