# German Credit: Table 3 of Kothari et al. (2024) and its four constraints.

features:
  # No upper bound: the paper's 75 is only the oldest applicant, who may still grow older.
  Age: {type: integer, bounds: [19, null]}
  Male: {type: binary}
  Single: {type: binary}
  ForeignWorker: {type: binary}
  # The limit of two years is in the authors' experiments, not in their table.
  YearsAtResidence: {type: integer, bounds: [0, 7], actionable: true, direction: up, max_increase: 2}
  LiablePersons: {type: integer, bounds: [1, 2]}
  Housing_is_Renter: {type: binary}
  Housing_is_Owner: {type: binary}
  Housing_is_Free: {type: binary}
  Job_is_Unskilled: {type: binary}
  Job_is_Skilled: {type: binary}
  Job_is_Management: {type: binary}
  YearsEmployed_geq_1: {type: binary, actionable: true, direction: up}
  # The paper's names; the levels are 1,000 to 10,000 marks, not thousands of them.
  CreditAmt_geq_1000K: {type: binary}
  CreditAmt_geq_2000K: {type: binary}
  CreditAmt_geq_5000K: {type: binary}
  CreditAmt_geq_10000K: {type: binary}
  LoanDuration_leq_6: {type: binary}
  LoanDuration_geq_12: {type: binary}
  LoanDuration_geq_24: {type: binary}
  LoanDuration_geq_36: {type: binary}
  LoanRate: {type: integer, bounds: [1, 4]}
  HasGuarantor: {type: binary, actionable: true, direction: up}
  LoanRequiredForBusiness: {type: binary}
  LoanRequiredForEducation: {type: binary}
  LoanRequiredForCar: {type: binary}
  LoanRequiredForHome: {type: binary}
  NoCreditHistory: {type: binary}
  HistoryOfLatePayments: {type: binary}
  HistoryOfDelinquency: {type: binary}
  # A history can be gained but not erased.
  HistoryOfBankInstallments: {type: binary, actionable: true, direction: up}
  HistoryOfStoreInstallments: {type: binary, actionable: true, direction: up}
  CheckingAcct_exists: {type: binary, actionable: true, direction: up}
  CheckingAcct_geq_0: {type: binary, actionable: true, direction: up}
  SavingsAcct_exists: {type: binary, actionable: true, direction: up}
  SavingsAcct_geq_100: {type: binary, actionable: true, direction: up}

constraints:
  # 1-2. Staying at an address or in a job takes time.
  - kind: linkage
    source: YearsAtResidence
    targets: {Age: 1}
  - kind: linkage
    source: YearsEmployed_geq_1
    targets: {Age: 1}

  # 3-4. An account must exist before it can hold a balance.
  - kind: thermometer
    features:
      - CheckingAcct_exists
      - CheckingAcct_geq_0
    direction: up
  - kind: thermometer
    features:
      - SavingsAcct_exists
      - SavingsAcct_geq_100
    direction: up
