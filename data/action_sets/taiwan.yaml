# Taiwan card holders, on the publishers' raw columns. Amounts are in New Taiwan dollars.
#
# This action set is OUR ILLUSTRATION. It comes from no lender and is not in the paper.
# It asks: could the holder have changed the answer by acting differently in the last month?
# Earlier months are history, and the limit, education and marriage are not theirs to change in
# a month. A column that is not listed here is fixed.

features:
  # The latest repayment status: months overdue, with 0 and below for "not overdue".
  # One month's arrears can be made up.
  pay_0: {type: integer, bounds: [-2, 9], actionable: true, direction: down, max_decrease: 1}
  # The latest payment can be up to 10,000 higher.
  pay_amt1: {type: integer, actionable: true, bounds: [0, null], direction: up, max_increase: 10000, step: 1000, cost: 0.001}
  # Spending less takes up to a fifth off the latest bill. The other limit counts only under Simple.
  bill_amt1: {type: integer, actionable: true, direction: down, max_decrease: 20%, max_increase: 20%, step: 1000, cost: 0.001}

constraints:
  # Making up arrears takes a payment of at least 3,000 more.
  - kind: if_then
    if: {change: {pay_0: [null, -1]}}
    then: {change: {pay_amt1: [3000, null]}}
  # Whatever is paid comes off the bill.
  - kind: linkage
    source: pay_amt1
    targets: {bill_amt1: -1}
