issue: |
  A subscription that began on 31 January was billed on 28 February, which is right, and then on 28 March.
  After a short month, billing should go back to the day on which the subscription began.
dependencies: ["pytest>=8", "python-dateutil>=2.9,<3"]
package: billing
fail_to_pass:
  - test_dates.py::test_the_day_comes_back_after_a_short_month
  - test_dates.py::test_a_leap_day_comes_back
pass_to_pass:
  - test_dates.py::test_the_first_bill_is_on_the_first_day
  - test_dates.py::test_a_short_month_is_billed_on_its_last_day
  - test_dates.py::test_a_period_must_be_positive
