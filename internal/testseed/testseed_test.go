package testseed

import "testing"

func TestTheFlagBeatsTheVariableWhichBeatsChance(t *testing.T) {
	defer func(old string) { *given = old }(*given)
	*given = ""
	t.Setenv(variable, "")
	if first, second := Choose(t), Choose(t); first == second {
		t.Errorf("chose %d twice", first)
	}
	t.Setenv(variable, "7")
	if seed := Choose(t); seed != 7 {
		t.Errorf("the variable gave %d", seed)
	}
	*given = "8"
	if seed := Choose(t); seed != 8 {
		t.Errorf("the flag gave %d", seed)
	}
	if first, second := Random(t).Uint64(), Random(t).Uint64(); first != second {
		t.Errorf("one seed gave %d and %d", first, second)
	}
}
