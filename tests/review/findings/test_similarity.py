import pytest

from nitless.review.findings.dedupe import merge_duplicates
from tests.findings import a_finding

# One defect in two wordings, then another defect on the same line.
TITLES = {
    "Chinese": ("列表为空时发生除零错误", "空列表导致除以零", "列表元素的类型未经校验"),
    "Japanese": (
        "リストが空の場合にゼロ除算が発生する",
        "空のリストでゼロ除算になる",
        "リストの要素の型を検証していない",
    ),
    "Korean": (
        "빈 리스트에서 나눗셈 오류가 발생함",
        "빈 리스트로 인한 나눗셈 오류",
        "리스트 요소의 타입을 검증하지 않음",
    ),
    "Russian": (
        "Деление на ноль при пустом списке",
        "Пустые списки приводят к делению на ноль",
        "Тип элементов списка не проверяется",
    ),
    "Thai": ("เกิดการหารด้วยศูนย์เมื่อรายการว่าง", "รายการว่างทำให้หารด้วยศูนย์", "ไม่ได้ตรวจสอบชนิดของสมาชิกในรายการ"),
}


@pytest.mark.parametrize("language", TITLES)
def test_one_defect_merges_and_another_stays_in_any_script(language):
    first, _, other = titles = TITLES[language]
    kept, _ = merge_duplicates(a_finding(title=title, failure_scenario=title) for title in titles)
    assert [finding.title for finding in kept] == [first, other]


def test_a_name_is_found_with_no_spaces_around_it():
    certain = a_finding(source="structure", title="`load` no longer exists")
    assert merge_duplicates([a_finding(title="调用方仍在使用load函数"), certain])[0] == [certain]
