issue: |
  `slug("Winter opening hours", limit=10)` gives `winter-ope`, and with `limit=7` it gives `winter-`.
  A slug should keep as many whole words as fit. Only a first word that is too long by itself may be cut.
dependencies: ["pytest>=8", "anyascii>=0.3,<1"]
package: slugs
fail_to_pass:
  - test_slugs.py::test_only_whole_words_are_kept[7]
  - test_slugs.py::test_only_whole_words_are_kept[13]
pass_to_pass:
  - test_slugs.py::test_a_word_that_just_fits_is_kept
  - test_slugs.py::test_a_long_first_word_is_cut
  - test_slugs.py::test_other_alphabets_are_spelt_in_ascii
