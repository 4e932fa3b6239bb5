package datafile

import (
	"regexp"
	"strings"
)

// notations holds the pattern of a number for each decimal mark. The submatches are the sign, the whole part, the
// fraction and the exponent. Digits may be grouped in threes, or as in India.
var notations = map[rune]*regexp.Regexp{'.': notation(`\.`, `,`), ',': notation(`,`, `\.`)}

func notation(decimal, group string) *regexp.Regexp {
	group = `[` + group + ` '’\x{A0}\x{202F}\x{2009}]`
	whole := `\d*|[1-9]\d{0,2}(?:` + group + `\d{3})+|[1-9]\d?(?:` + group + `\d\d)+` + group + `\d{3}`
	return regexp.MustCompile(`^([-+]?)(` + whole + `)(?:` + decimal + `(\d+))?([eE][-+]?\d{1,3})?$`)
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

func allDigits(text string) bool { return text != "" && strings.TrimLeftFunc(text, isDigit) == "" }

// maxNumberBytes is more than any number or time needs.
const maxNumberBytes = 400

// normalizeNumber rewrites a number in the form 1234.5, keeping every digit. It returns "" for any other text.
func normalizeNumber(cell string, decimal rune) string {
	cell = strings.TrimSpace(cell)
	if len(cell) > maxNumberBytes {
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
	return normalizeNumber(cell, '.') != "" || normalizeNumber(cell, ',') != ""
}

// decimalMark returns a column's decimal mark: from the settings, or else from the first value that is unambiguous.
func (t *Table) decimalMark(column int) (rune, error) {
	if t.format.decimal != 0 {
		return t.format.decimal, nil
	}
	var ambiguous error
	for _, row := range t.Rows {
		cell := row.Cells[column]
		switch point, comma := normalizeNumber(cell, '.'), normalizeNumber(cell, ','); {
		case point == comma:
		case comma == "":
			return '.', nil
		case point == "":
			return ',', nil
		// In a comma-separated file, 1.234 is always a fraction.
		case ambiguous == nil && (t.format.separator != ',' || strings.Contains(cell, ",")):
			ambiguous = t.errorf(row.Line,
				`%q could be %s or %s; set decimal = "." for the first, or decimal = "," for the second`, cell, point, comma)
		}
	}
	return '.', ambiguous
}

// parseNumber returns a cell as normalizeNumber does, or "" if the value is missing.
func (t *Table) parseNumber(row Row, column int, decimal rune) (string, error) {
	cell := row.Cells[column]
	if plain := normalizeNumber(cell, decimal); plain != "" || isMissing(cell) {
		return plain, nil
	}
	if couldBeNumber(cell) {
		return "", t.errorf(row.Line, "%q is not a number with the decimal mark %q, which column %q has; "+
			"write all its values alike, or set decimal", cell, decimal, t.Header.Cells[column])
	}
	return "", t.errorf(row.Line,
		"%.40q, in column %q, is not a number such as 1234.5, with no unit", cell, t.Header.Cells[column])
}

// Numbers returns a column's values in the form 1234.5, with "" for each missing value.
func (t *Table) Numbers(column int) ([]string, error) {
	decimal, err := t.decimalMark(column)
	numbers := make([]string, len(t.Rows))
	for i := 0; i < len(numbers) && err == nil; i++ {
		numbers[i], err = t.parseNumber(t.Rows[i], column, decimal)
	}
	return numbers, err
}
